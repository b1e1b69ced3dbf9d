// This file lets futex_unsafe_linux.go declare functions without bodies.
