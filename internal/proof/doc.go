// Package proof has only tests: random programs against a serial model, and
// histories of atomics against a sequential register.
//
// They are seeded and quick. For a long run:
//
//	go test ./internal/proof -timeout 0 -proof.seed 1000 -proof.scale 200
package proof
