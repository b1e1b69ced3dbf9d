package boot

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
)

func openMPIOnOneHost(at place) bool {
	return auth.KnowsPeerUser && os.Getenv("PMIX_NAMESPACE") != "" &&
		os.Getenv("OMPI_COMM_WORLD_LOCAL_SIZE") == strconv.Itoa(at.size)
}

// joinOpenMPI holds the rendezvous on a local socket named after mpirun's job.
// That name is no secret, so each end checks that the other is the same user.
func joinOpenMPI(at place, timeout time.Duration) (Job, error) {
	job := os.Getenv("PMIX_NAMESPACE") + " " + os.Getenv("PMIX_SERVER_URI2")
	sum := sha256.Sum256([]byte(job))
	name := fmt.Sprintf("oriel-%d-%x", os.Geteuid(), sum[:8])
	address := "@" + name // abstract, so nothing is left behind
	if runtime.GOOS != "linux" {
		address = filepath.Join(os.TempDir(), name)
	}
	r := rendezvous{place: at, network: "unix", listen: address, dial: address, token: job, timeout: timeout}
	return r.join()
}
