package gpu

import (
	"cmp"
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/oriel-rma/oriel/gpu/internal/cuda"
	"github.com/oriel-rma/oriel/internal/errs"
	"github.com/oriel-rma/oriel/internal/layout"
)

// Kernel is a CUDA kernel, compiled and loaded for one PE. It lasts until the PE is closed.
type Kernel struct {
	pe         *PE
	name       string
	loaded     *cuda.Kernel
	parameters []parameter

	stateAddress uintptr
	state        launchState // what is there
}

// Compile compiles the __global__ function of that name, which may be a template's instance such as "scale<float>".
// The source can use all of include/oriel.cuh. The options are NVRTC's, such as "-DTILE=16". A source that does not
// compile gives ErrArg, with the compiler's log.
//
// It is collective, because loading a kernel can wait for those that are running. The PEs may give different kernels.
func (p *PE) Compile(source, name string, options ...string) (k *Kernel, err error) {
	err = p.collective("Compile", func() error {
		image, err := compileKernel(source, name, p.device.Architecture, options)
		if err = p.team.Agree(err); err == nil && p.shared == nil {
			p.shared, err = p.newSharedState()
		}
		if err != nil {
			return err
		}
		loaded, err := p.load(image, name)
		if err = p.team.Agree(err); err == nil {
			k = loaded
		}
		return err
	})
	return k, err
}

func (p *PE) load(image *cuda.Image, name string) (k *Kernel, err error) {
	k = &Kernel{pe: p, name: name}
	if k.loaded, err = p.device.Load(image); err != nil {
		return nil, err
	}
	p.kernels = append(p.kernels, k)
	if k.stateAddress, _, err = k.loaded.Variable("oriel_state"); err != nil {
		return nil, err
	}
	address, size, err := k.loaded.Variable("oriel_signature")
	if err != nil {
		return nil, err
	}
	signature := make([]parameter, size/parameterSize)
	k.parameters = signature[:len(signature)-1] // C++ has no empty array, so there is one more
	return k, p.heap.Read(layout.BytesOf(signature), address)
}

func (p *PE) releaseKernels() (err error) {
	for _, k := range p.kernels {
		err = cmp.Or(err, k.loaded.Unload())
	}
	if p.shared != nil {
		err = cmp.Or(err, p.device.Unpin(p.shared.pinned))
	}
	return err
}

//go:embed include
var include embed.FS

func included(name string) cuda.File {
	text, _ := include.ReadFile("include/" + name) // it is embedded
	return cuda.File{Name: name, Text: string(text)}
}

var (
	headers = []cuda.File{included("oriel.cuh"), included("oriel_transfer.cuh"), included("oriel_state.cuh"), included("oriel_element.cuh")}

	// A name becomes part of the source, where it must not be able to end a declaration.
	kernelName = regexp.MustCompile(`^[A-Za-z_][\w:]*(<[\w:<>, *-]*>)?$`)
)

const standard = "--std=c++17"

// compileKernel adds the header to source, and a variable that describes the kernel's parameters.
func compileKernel(source, name string, architecture int, options []string) (*cuda.Image, error) {
	if name = strings.TrimSpace(name); !kernelName.MatchString(name) {
		return nil, errs.New(errs.Arg, "%q is not the name of a function; the source comes first, and then the kernel's name", name[:min(len(name), 60)])
	}
	if strings.ContainsRune(source+strings.Join(options, ""), 0) {
		return nil, errs.New(errs.Arg, "the source or an option holds a NUL byte; both must be text, in UTF-8")
	}
	source = strings.TrimPrefix(source, "\ufeff") // NVRTC takes no byte order mark
	source += fmt.Sprintf("\n\n#line 1 \"the kernel's name\"\nextern \"C\" { __device__ oriel::detail::signature<decltype(%s)> oriel_signature = {}; }\n", name)
	return cuda.Compile(cuda.File{Name: "kernel.cu", Text: source}, headers, name, architecture,
		slices.Concat([]string{standard, "--pre-include=oriel.cuh"}, options))
}

func compileTaskKernel(architecture int) (*cuda.Image, error) {
	return cuda.Compile(included("task.cu"), headers, "run_task", architecture, []string{standard})
}
