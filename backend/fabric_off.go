package backend

func surveyFabric() Availability {
	return Availability{Fabric, false, "this build lacks libfabric; install it (libfabric-dev on Debian) and build with cgo and -tags ofi"}
}
