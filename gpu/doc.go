// Package gpu is the symmetric heap, windows and the shmem device API on NVIDIA GPUs.
// It loads the CUDA driver and NVRTC at run time, so building it needs no toolkit and no cgo.
//
// [Open] gives each rank a [PE] on a GPU, and [Malloc] a symmetric object there, as a [Slice].
// Three kinds of code work on the same objects:
//
//   - kernels, from [PE.Compile], which put, signal and wait with the calls of include/oriel.cuh;
//   - the host's shmem calls, such as [Put] and [AtomicAdd], each of which is complete on return;
//   - windows, from win.Create with [Slice.Buf], in every kind of epoch.
//
// Every call checks its arguments, and errors carry mpi classes. A collective call that fails on one PE fails on all.
package gpu
