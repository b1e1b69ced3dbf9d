package examples_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const serviceRanks = 3

// service is a job of kv_store.
type service struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr strings.Builder
	pids   [serviceRanks]int
	hosts  [serviceRanks]string
}

func startService(t *testing.T, engine string, command ...string) *service {
	ctx, cancel := context.WithTimeout(t.Context(), deadline)
	s := &service{t: t, cmd: exec.CommandContext(ctx, command[0], append(command[1:], "-port", "0")...)}
	s.cmd.Env = environment(fmt.Sprint("ORIEL_NP=", serviceRanks), "ORIEL_ENGINE="+engine)
	s.cmd.Stderr, s.cmd.WaitDelay = &s.stderr, time.Second
	stdout, err := s.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.cmd.Start())
	t.Cleanup(func() { cancel(); s.cmd.Wait() })
	s.stdout = bufio.NewReader(stdout)
	for range serviceRanks {
		var rank, pid int
		var host string
		if _, err := fmt.Fscanf(s.stdout, "rank %d is process %d, at http://%s\n", &rank, &pid, &host); err != nil {
			require.FailNow(t, "the service did not start", "%v: %s", err, s.end())
		}
		require.True(t, strings.HasPrefix(host, "127.0.0.1:"), host)
		s.pids[rank], s.hosts[rank] = pid, host
	}
	return s
}

// end waits for the job, and returns the rest of its output.
func (s *service) end() string {
	rest, _ := io.ReadAll(s.stdout)
	s.cmd.Wait()
	return string(rest) + s.stderr.String()
}

var client = &http.Client{Timeout: deadline, Transport: &http.Transport{DisableKeepAlives: true}}

// ask returns the status and the body, as in "200 blue", or else the error.
func (s *service) ask(rank int, method, key, value string) string {
	request, _ := http.NewRequest(method, "http://"+s.hosts[rank]+"/"+key, strings.NewReader(value))
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

// halfSent is a request that the rank has begun to serve, and whose body has yet to come.
func (s *service) halfSent(rank int) (finish func() (status string)) {
	conn, err := net.Dial("tcp", s.hosts[rank])
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(deadline))
	fmt.Fprint(conn, "PUT /late HTTP/1.1\r\nHost: test\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")
	replies := bufio.NewReader(conn)
	status := func() string {
		response, err := http.ReadResponse(replies, nil)
		require.NoError(s.t, err)
		defer response.Body.Close()
		return response.Status
	}
	require.Equal(s.t, "100 Continue", status())
	return func() string { fmt.Fprint(conn, "x"); return status() }
}

// These keys lie on ranks 0, 1 and 2.
var serviceKeys = [serviceRanks]string{"sky", "grass", "rose"}

func testService(t *testing.T, program string) {
	for _, engine := range []string{"auto", "tcp"} {
		t.Run(engine, func(t *testing.T) { serviceOutlivesAPeer(t, program, engine) })
	}
	t.Run("a request has a deadline", func(t *testing.T) {
		s := startService(t, "tcp", program, "-dir", t.TempDir(), "-deadline", "300ms")
		require.NoError(t, syscall.Kill(s.pids[1], syscall.SIGSTOP))
		require.Eventually(t, func() bool {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.pids[1]))
			return strings.Contains(string(status), "(stopped)")
		}, deadline, time.Millisecond)
		assert.Regexp(t, "^503 .*deadline", s.ask(0, "PUT", serviceKeys[1], "never"))
		require.NoError(t, syscall.Kill(s.pids[1], syscall.SIGCONT))
		assert.Eventually(t, func() bool { return s.ask(2, "PUT", serviceKeys[1], "again") == "200 " }, deadline, time.Millisecond, "no lock is left held")
	})
}

func serviceOutlivesAPeer(t *testing.T, program, engine string) {
	command := []string{program, "-dir", t.TempDir(), "-deadline", "20s"}
	s := startService(t, engine, command...)
	var clients sync.WaitGroup
	for i := range 12 {
		clients.Go(func() {
			key := serviceKeys[i/4]
			assert.Equal(t, "200 ", s.ask(i%serviceRanks, "PUT", key, fmt.Sprint("draft ", i)))
			assert.Regexp(t, `^200 draft \d+$`, s.ask((i+1)%serviceRanks, "GET", key, ""))
		})
	}
	clients.Wait()
	for _, key := range append(serviceKeys[:], "%ff") {
		require.Equal(t, "200 ", s.ask(0, "PUT", key, "first"))
	}
	assert.Regexp(t, "^404 ", s.ask(1, "GET", "absent", ""))
	assert.Regexp(t, "^413 ", s.ask(1, "PUT", serviceKeys[0], strings.Repeat("x", 502)))
	require.NoError(t, s.cmd.Process.Signal(syscall.SIGTERM))
	assert.Equal(t, serviceRanks, strings.Count(s.end(), " saved "), &s.stderr)

	s = startService(t, engine, command...)
	assert.Equal(t, "200 first", s.ask(2, "GET", "%ff", ""))
	for _, key := range serviceKeys {
		require.Equal(t, "200 ", s.ask(1, "PUT", key, "second"))
	}
	finish := s.halfSent(0)
	require.NoError(t, syscall.Kill(s.pids[1], syscall.SIGKILL))
	require.Eventually(t, func() bool { return strings.Contains(s.ask(0, "GET", "any", ""), "refused") }, deadline, time.Millisecond)
	assert.Regexp(t, "^(200|503) ", finish(), "a request under way gets its answer")
	output := s.end()
	assert.Equal(t, 128+int(syscall.SIGKILL), s.cmd.ProcessState.ExitCode(), output)
	assert.Equal(t, 1, strings.Count(output, "rank 1 was killed"), output)

	s = startService(t, engine, command...)
	for rank, want := range []string{"200 second", "200 first", "200 second"} {
		assert.Equal(t, want, s.ask(0, "GET", serviceKeys[rank], ""), "only the killed rank's shard is as old as its last save")
	}
}
