package boot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"
)

var errOtherUser = errors.New("the socket's other end belongs to another user")

func openMPIOnOneHost(at place) bool {
	return knowsPeerUser && os.Getenv("PMIX_NAMESPACE") != "" &&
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
	r := rendezvous{place: at, network: "unix", listen: address, dial: address, token: job, timeout: timeout, vet: checkSameUser}
	return r.join()
}

func checkSameUser(conn net.Conn) error {
	local, ok := conn.(*net.UnixConn)
	if !ok {
		return errOtherUser
	}
	raw, err := local.SyscallConn()
	if err != nil {
		return err
	}
	var user int
	var userErr error
	err = raw.Control(func(fd uintptr) { user, userErr = peerUser(int(fd)) })
	if err := errors.Join(err, userErr); err != nil {
		return err
	}
	if user != os.Geteuid() {
		return errOtherUser
	}
	return nil
}
