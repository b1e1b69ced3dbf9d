package caller

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// node is one of a trie of the stacks that Cached has seen, by return address from the innermost frame outwards. A path
// ends at the program's frame. So the program's size bounds the trie, and no walk goes on into frames of C.
type node struct {
	pc      uintptr
	site    *Site // nil unless the path ends here
	sibling *node
	child   atomic.Pointer[node]
}

var (
	stacks  node
	growing sync.Mutex
	unwound sync.Map // sites by whole stacks, where there are no frame pointers
)

func (n *node) find(pc uintptr) *node {
	child := n.child.Load()
	for child != nil && child.pc != pc {
		child = child.sibling
	}
	return child
}

// Cached is Here for a caller that asks in every operation. From a place that has asked before, it only follows frame pointers.
//
//go:noinline
//go:norace
func Cached() *Site {
	own, _ := ThisFrame()
	for f, n := own, &stacks; f != nil; f = f.Caller {
		if n = n.find(f.PC); n == nil {
			break
		}
		if n.site != nil {
			return n.site
		}
	}
	var stack [48]uintptr
	depth := runtime.Callers(2, stack[:])
	if own != nil {
		return remember(own, stack, depth)
	}
	site, known := unwound.Load(stack)
	if !known {
		site, _ = unwound.LoadOrStore(stack, new(Of(slices.Clone(stack[:depth]))))
	}
	return site.(*Site)
}

// remember adds the path from f. The stack is the same one by runtime.Callers, which adds inlined calls and leaves out wrappers.
//
//go:norace
func remember(f *Frame, whole [48]uintptr, depth int) *Site {
	stack := slices.Clone(whole[:depth])
	site, inLibrary := Of(stack), 0
	for frames := runtime.CallersFrames(stack); inLibrary < len(stack)-1; inLibrary++ {
		next, _ := frames.Next()
		if _, ours := InLibrary(next); !ours {
			break
		}
	}
	growing.Lock()
	defer growing.Unlock()
	for n, passed := &stacks, 0; f != nil && n.site == nil; f = f.Caller {
		passed += slices.Index(stack[passed:], f.PC) + 1
		next := n.find(f.PC)
		if next == nil {
			if next = (&node{pc: f.PC, sibling: n.child.Load()}); passed > inLibrary {
				next.site = &site
			}
			n.child.Store(next)
		}
		if n = next; passed > inLibrary {
			break
		}
	}
	return &site
}
