package launch

import (
	"context"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/oriel-rma/oriel/internal/auth"
	"github.com/oriel-rma/oriel/internal/boot/pmi"
	"github.com/oriel-rma/oriel/internal/errs"
)

// server answers the ranks in PMI-1, with these additions: the job's secret in the
// reply to init, allgather, blame, entrust, grace, report, profile_dir and profile.
type server struct {
	monitor  *monitor
	profiles *profiles
	size     int
	listener net.Listener // nil where ranks inherit a socket
	running  sync.WaitGroup
	open     context.Context // its end makes each connection's reader reach the end
	shut     context.CancelFunc

	mu       sync.Mutex
	store    map[string]string
	secrets  map[int][]byte // for the first, second, ... program that the ranks run in turn
	programs []int          // of each rank, its program's number on the command line
}

func newServer(m *monitor, p *profiles, layout []int, overPort bool) (*server, error) {
	s := &server{monitor: m, profiles: p, size: len(m.ranks), secrets: map[int][]byte{}, programs: make([]int, len(m.ranks))}
	s.open, s.shut = context.WithCancel(context.Background())
	s.store = map[string]string{"PMI_process_mapping": processMapping(layout)}
	if !overPort {
		return s, nil
	}
	var err error
	if s.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, errs.New(errs.Other, "cannot open a loopback port for the ranks: %v", err)
	}
	s.running.Go(func() { auth.Serve(s.listener, s.serveCaller) })
	return s, nil
}

// processMapping spells a layout as PMI does: runs of (first host, hosts, ranks on each).
func processMapping(layout []int) string {
	text := []byte("(vector")
	for first, end := 0, 0; first < len(layout); first = end {
		for end < len(layout) && layout[end] == layout[first] {
			end++
		}
		text = fmt.Appendf(text, ",(%d,%d,%d)", first, end-first, layout[first])
	}
	return string(text) + ")"
}

func (s *server) setProgram(rank, program int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.programs[rank] = program
}

func (s *server) secret(program int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.secrets[program] == nil {
		s.secrets[program] = pmi.NewSecret()
	}
	return s.secrets[program]
}

// portVariables tell a rank how to reach the server's port. They are nil if ranks inherit a socket.
func (s *server) portVariables(rank int) []string {
	if s.listener == nil {
		return nil
	}
	return []string{
		"PMI_PORT=" + s.listener.Addr().String(), "PMI_ID=" + strconv.Itoa(rank),
		pmi.SecretVariable + "=" + pmi.Encode(s.secret(1)),
	}
}

// adopt serves the rank that inherited the other end of socket.
func (s *server) adopt(socket Source, rank int) {
	context.AfterFunc(s.open, socket.Finish)
	s.running.Go(func() {
		defer socket.Close()
		s.serve(pmi.NewConn(socket), rank)
	})
}

// serveCaller serves a rank that came by the port, if it proves the secret.
func (s *server) serveCaller(guest *auth.Guest) {
	if guest.VerifyBoot(s.secret(1), pmi.Purpose) != nil {
		return
	}
	conn := pmi.NewConn(guest.Conn)
	defer conn.Close()
	defer context.AfterFunc(s.open, func() { _ = conn.SetReadDeadline(time.Now().Add(lingerTime)) })()
	hello, err := conn.Expect("initack")
	if err != nil {
		return
	}
	rank, err := hello.Int("pmiid", 0, s.size-1)
	if err == nil && conn.Send("cmd=initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0", s.size, rank) == nil {
		s.serve(conn, rank)
	}
}

func (s *server) serve(conn *pmi.Conn, rank int) {
	for {
		request, err := conn.Receive()
		if err != nil {
			return
		}
		reply, err := s.respond(conn, rank, request)
		if err != nil {
			return
		}
		if reply != "" {
			_ = conn.Send("%s", reply) // a rank that has died may have said more
		}
	}
}

func (s *server) respond(conn *pmi.Conn, rank int, request pmi.Line) (reply string, err error) {
	switch request.Cmd() {
	case "init":
		return s.welcome(rank, request), nil
	case "allgather":
		return "", s.monitor.table.Serve(conn, rank, request)
	case "blame":
		if culprit, err := request.Int("rank", 0, s.size-1); err == nil {
			cause, _ := request.Bytes("cause") // the first release gives none
			s.monitor.blamed(rank, culprit, string(cause))
		}
		return "", nil
	case "entrust":
		message, err := request.Bytes("message")
		s.monitor.entrusted(string(message))
		return "", err
	case "grace":
		nanoseconds, err := request.Int("period", 0, math.MaxInt)
		s.monitor.askedForGrace(time.Duration(nanoseconds))
		return "", err
	case "report":
		piece, err := request.Bytes("text")
		s.monitor.reported(rank, piece)
		return "", err
	case "profile_dir":
		return s.profiles.open(request)
	case "profile":
		return "", s.profiles.take(rank, request)
	case "abort":
		status, err := request.Int("exitcode", math.MinInt, math.MaxInt)
		if err != nil {
			status = statusFailed
		}
		s.monitor.aborted(rank, status)
		return "", nil
	case "linger": // the rank may say more before the answer is due
		s.monitor.lingers(rank)
		context.AfterFunc(s.monitor.allKnow, func() { _ = conn.Send("cmd=linger_ack") })
		return "", nil
	case "finalize":
		s.monitor.finalized(rank)
		return "cmd=finalize_ack rc=0", nil
	case "barrier_in":
		_, err := s.monitor.table.Gather(rank, nil, 0)
		return "cmd=barrier_out rc=0", err
	case "put", "get":
		return s.access(request), nil
	case "get_maxes":
		return "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024", nil
	case "get_my_kvsname":
		return "cmd=my_kvsname rc=0 kvsname=oriel-" + strconv.Itoa(os.Getpid()), nil
	case "get_appnum":
		s.mu.Lock()
		defer s.mu.Unlock()
		return "cmd=appnum rc=0 appnum=" + strconv.Itoa(s.programs[rank]), nil
	case "get_universe_size":
		return "cmd=universe_size rc=0 size=" + strconv.Itoa(s.size), nil
	}
	return "", pmi.ErrProtocol
}

func (s *server) welcome(rank int, request pmi.Line) string {
	const version = " pmi_version=1 pmi_subversion=1"
	if request.Get("pmi_version") != "1" {
		return "cmd=response_to_init rc=-1" + version
	}
	program := s.monitor.joined(rank)
	reply := "cmd=response_to_init rc=0" + version + " oriel=" + pmi.Version + " grace=1 report=1 profile=1 linger=1"
	if s.listener == nil {
		reply += " secret=" + pmi.Encode(s.secret(program))
	}
	return reply
}

func (s *server) access(request pmi.Line) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.Cmd() == "put" {
		s.store[request.Get("key")] = request.Get("value")
		return "cmd=put_result rc=0"
	}
	if value, ok := s.store[request.Get("key")]; ok {
		return "cmd=get_result rc=0 value=" + value
	}
	return "cmd=get_result rc=-1 msg=key_not_found"
}

// close returns when all that the ranks said before they ended has been heard.
func (s *server) close() {
	s.monitor.table.Fail(errs.New(errs.ProcFailed, "the job is over"))
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.shut()
	s.running.Wait()
}
