// Package assumptions lists what Oriel assumes of Go and of the CPU beyond what Go's
// specification promises. It holds only tests, one for each assumption. They are the
// first to run on a new release of Go or a new architecture.
//
//   - The CPU is little-endian, has 64 bits and allows misaligned access. kernel.Word holds
//     an element in its low bits, and frames are structs sent as they lie in memory. Package
//     cpu refuses to compile on a big-endian or 32-bit CPU.
//   - runtime.entersyscallblock and runtime.exitsyscall can be linked to. A wait in a futex
//     calls them to give up its P at once. The runtime must take that wait for a system call.
//   - On amd64 a plain store is a release: the CPU keeps stores in order, and so does the
//     compiler, which also leaves none out. cpu.StoreRelease relies on that.
//   - A pointer that passes through a uintptr does not escape. kernel.noEscape keeps operands
//     on the stack that way.
//   - Objects on the heap do not move. An attachment is known to other ranks by its address.
//   - An interface's first word stands for its dynamic type. layout.Of hashes that word.
//   - A program's machine code can be read, and a call of time.AfterFunc is a call instruction
//     there. caller.TimerSetter looks for those.
//   - On amd64 and arm64 every frame holds its caller's frame pointer and then its return address, and a
//     register holds the running goroutine. caller.ThisFrame reads both, and package profile finds a call's site and counter that way.
//   - For the race detector, a goroutine that is started under runtime.RaceDisable follows nothing,
//     and an atomic made there is no access. TestSuiteOfRaces in backend/internal/check tests that.
//   - The compiler inlines the fast paths, and charges little for the call of a parameter.
//     Only speed depends on that.
package assumptions
