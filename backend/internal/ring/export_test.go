package ring

var WideAreas = wideAreas
