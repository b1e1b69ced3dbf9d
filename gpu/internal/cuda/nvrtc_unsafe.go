package cuda

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/oriel-rma/oriel/internal/errs"
)

var nvrtc = library{
	title:  "NVRTC, CUDA's compiler library,",
	files:  []string{"libnvrtc.so.13", "libnvrtc.so.12", "/usr/local/cuda/lib64/libnvrtc.so"},
	remedy: "install it, of CUDA 12 or 13, and put its folder in LD_LIBRARY_PATH",
}

var (
	nvrtcGetErrorString    = nvrtc.declare("nvrtcGetErrorString")
	nvrtcCreateProgram     = nvrtc.declare("nvrtcCreateProgram")
	nvrtcDestroyProgram    = nvrtc.declare("nvrtcDestroyProgram")
	nvrtcAddNameExpression = nvrtc.declare("nvrtcAddNameExpression")
	nvrtcCompileProgram    = nvrtc.declare("nvrtcCompileProgram")
	nvrtcGetLoweredName    = nvrtc.declare("nvrtcGetLoweredName")
	nvrtcGetProgramLogSize = nvrtc.declare("nvrtcGetProgramLogSize")
	nvrtcGetProgramLog     = nvrtc.declare("nvrtcGetProgramLog")
	nvrtcGetCUBINSize      = nvrtc.declare("nvrtcGetCUBINSize")
	nvrtcGetCUBIN          = nvrtc.declare("nvrtcGetCUBIN")
)

var loadNVRTC = sync.OnceValue(nvrtc.load)

// LoadCompiler says why Compile can't work, if it can't. Neither needs a GPU.
func LoadCompiler() error { return loadNVRTC() }

// File is source code with the name that messages and #include give it.
type File struct{ Name, Text string }

// Image is machine code with one entry point.
type Image struct {
	cubin []byte
	entry string // as the compiler has mangled it
}

// Compile compiles the kernel of that name in source, for one architecture. The error has the compiler's log.
func Compile(source File, headers []File, kernel string, architecture int, options []string) (*Image, error) {
	if err := LoadCompiler(); err != nil {
		return nil, err
	}
	var names, texts []*byte
	for _, h := range headers {
		names, texts = append(names, cString(h.Name)), append(texts, cString(h.Text))
	}
	flags := []*byte{cString(fmt.Sprint("--gpu-architecture=sm_", architecture))}
	for _, option := range options {
		flags = append(flags, cString(option))
	}
	var p program
	expression := cString(kernel)
	err := nvrtcCreateProgram.compile(uintptr(unsafe.Pointer(&p)), uintptr(unsafe.Pointer(cString(source.Text))), uintptr(unsafe.Pointer(cString(source.Name))),
		uintptr(len(headers)), uintptr(unsafe.Pointer(unsafe.SliceData(texts))), uintptr(unsafe.Pointer(unsafe.SliceData(names))))
	if err != nil {
		return nil, err
	}
	defer func() { nvrtcDestroyProgram.raw(uintptr(unsafe.Pointer(&p))) }()
	if err := nvrtcAddNameExpression.compile(uintptr(p), uintptr(unsafe.Pointer(expression))); err != nil {
		return nil, err
	}
	if err := nvrtcCompileProgram.compile(uintptr(p), uintptr(len(flags)), uintptr(unsafe.Pointer(&flags[0]))); err != nil {
		log, _ := p.output(nvrtcGetProgramLogSize, nvrtcGetProgramLog) // the first error is the one to give
		return nil, errs.New(errs.Arg, "the kernel %s does not compile: %s\n%s", kernel, errs.Detail(err), strings.TrimSpace(trimmed(log)))
	}
	return p.image(expression)
}

// program is an nvrtcProgram.
type program uintptr

func (p program) image(kernel *byte) (*Image, error) {
	var entry uintptr
	if err := nvrtcGetLoweredName.compile(uintptr(p), uintptr(unsafe.Pointer(kernel)), uintptr(unsafe.Pointer(&entry))); err != nil {
		return nil, err
	}
	cubin, err := p.output(nvrtcGetCUBINSize, nvrtcGetCUBIN)
	return &Image{cubin, goString(entry)}, err
}

// output is one of p's, which NVRTC gives by a pair of functions. It is never empty.
func (p program) output(getSize, get *function) ([]byte, error) {
	var size int
	if err := getSize.compile(uintptr(p), uintptr(unsafe.Pointer(&size))); err != nil {
		return nil, err
	}
	bytes := make([]byte, size+1)
	return bytes, get.compile(uintptr(p), uintptr(unsafe.Pointer(&bytes[0])))
}

// compile is raw for a function of NVRTC.
//
//go:uintptrescapes
func (f *function) compile(args ...uintptr) error {
	if result := f.raw(args...); int32(result) != success {
		return errs.New(errs.Other, "%s gave %s", f.name, goString(nvrtcGetErrorString.raw(result)))
	}
	return nil
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

// trimmed is the C string that a buffer starts with.
func trimmed(buffer []byte) string {
	text, _, _ := strings.Cut(string(buffer), "\x00")
	return text
}
