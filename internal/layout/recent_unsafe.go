package layout

import (
	"reflect"
	"sync/atomic"
	"unsafe"
)

// Every Val and Buf asks for the datatype of a Go type. The answer is shaped so
// that the compiler inlines it there, and then knows the hash's input as a constant.

// translation is a Go type's datatype, with what a Buffer needs of it at hand.
type translation struct {
	key  uintptr // the first word of an interface that holds a pointer to the Go type
	to   *Type
	room int // of a Buffer of one element
}

const (
	recentBits  = 10
	goldenRatio = 0x9e3779b97f4a7c15
)

// recent spares most look-ups the map. Its entries are *translation, and never nil.
var recent = func() (table [1 << recentBits]unsafe.Pointer) {
	none := new(translation)
	for i := range table {
		table[i] = unsafe.Pointer(none)
	}
	return table
}()

// lookUp takes a nil pointer to a Go type. Otherwise is always recall: the inliner
// charges less for the call of a parameter. One more variable here would be too much for it.
func lookUp(pointer any, otherwise func(any) *translation) *translation {
	if t := (*translation)(atomic.LoadPointer(&recent[*(*uintptr)(unsafe.Pointer(&pointer))*goldenRatio>>(64-recentBits)])); t.key == *(*uintptr)(unsafe.Pointer(&pointer)) {
		return t
	}
	return otherwise(pointer)
}

func recall(pointer any) *translation {
	key := *(*uintptr)(unsafe.Pointer(&pointer))
	t := translationOf(reflect.TypeOf(pointer).Elem())
	atomic.StorePointer(&recent[key*goldenRatio>>(64-recentBits)], unsafe.Pointer(t))
	return t
}

// keyOf is the key of goType's translation.
func keyOf(goType reflect.Type) uintptr {
	pointer := reflect.Zero(reflect.PointerTo(goType)).Interface()
	return *(*uintptr)(unsafe.Pointer(&pointer))
}
