//go:build linux

package e2e

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oriel-rma/oriel/mpi"
)

// procFile is empty if the process is gone.
func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func alive(pid int) bool {
	status := procFile(pid, "status")
	return status != "" && !strings.Contains(status, "(zombie)")
}

// statusBytes is a size in a process's status, such as VmRSS.
func statusBytes(pid int, name string) int {
	_, rest, _ := strings.Cut(procFile(pid, "status"), name+":")
	return number(strings.Fields(rest)[0]) << 10
}

// descriptors is what a process has open.
func descriptors(pid int) (files []string) {
	for _, link := range mpi.Must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))) {
		if file, err := os.Readlink(link); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// sockets is a process's own rows in a table of /proc/net.
func sockets(pid int, table string, inodeColumn int) (rows [][]string) {
	open := descriptors(pid)
	for line := range strings.Lines(procFile(pid, "net/"+table)) {
		if row := strings.Fields(line); slices.Contains(open, "socket:["+row[inodeColumn]+"]") {
			rows = append(rows, row)
		}
	}
	return rows
}

// socketFiles is the paths of a process's Unix sockets, abstract ones aside.
func socketFiles(pid int) (paths []string) {
	for _, row := range sockets(pid, "unix", 6) {
		if len(row) > 7 && row[7][0] != '@' {
			paths = append(paths, row[7])
		}
	}
	return paths
}

// tcpSockets is the local addresses of a process's TCP sockets.
func tcpSockets(pid int) (listening, connected []netip.AddrPort) {
	const stateListen = "0A"
	for _, row := range append(sockets(pid, "tcp", 9), sockets(pid, "tcp6", 9)...) {
		host, port, _ := strings.Cut(row[1], ":")
		var ip []byte
		for word := range slices.Chunk(mpi.Must(hex.DecodeString(host)), 4) {
			ip = binary.NativeEndian.AppendUint32(ip, binary.BigEndian.Uint32(word))
		}
		addr, _ := netip.AddrFromSlice(ip)
		local := netip.AddrPortFrom(addr.Unmap(), uint16(mpi.Must(strconv.ParseUint(port, 16, 16))))
		if row[3] == stateListen {
			listening = append(listening, local)
		} else {
			connected = append(connected, local)
		}
	}
	return listening, connected
}
