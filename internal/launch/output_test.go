package launch

import (
	"bytes"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// onSink runs test with a sink and two authors, on a clock that moves only when all of them wait.
func onSink(t *testing.T, tag bool, test func(k *sink, first, second *author, shown func() string)) {
	synctest.Test(t, func(*testing.T) {
		var out bytes.Buffer
		k := newConsole(Spec{Stdout: &out, TagOutput: tag}).stdout
		test(k, &author{rank: 0}, &author{rank: 1}, func() string {
			synctest.Wait()
			k.mu.Lock()
			defer k.mu.Unlock()
			return out.String()
		})
	})
}

func TestHoldOnALineRunsOut(t *testing.T) {
	onSink(t, true, func(k *sink, first, second *author, shown func() string) {
		k.write(first, []byte("waiting"))
		k.leave(&author{rank: 0}) // its other stream
		k.write(second, []byte("here\n"))
		assert.Equal(t, "[0] waiting", shown())
		time.Sleep(holdTime)
		assert.Equal(t, "[0] waiting\n[1] here\n", shown())
		k.write(first, []byte("still"))
		k.write(second, []byte("again\n"))
		assert.Equal(t, "[0] waiting\n[1] here\n[0] still\n[1] again\n", shown(), "a line that was cut holds nobody up")
	})
}

// The holder may be in a barrier, waiting for the rank that logs.
func TestUnfinishedLineHoldsNoRankUp(t *testing.T) {
	line := strings.Repeat("x", 99) + "\n"
	for lines, want := range map[int]func(log string) string{
		2000:               func(log string) string { return "step... done\n" + log },
		mostHeld / 100 * 2: func(log string) string { return "step... \n" + log + "done\n" },
	} {
		onSink(t, false, func(k *sink, first, second *author, shown func() string) {
			start := time.Now()
			k.write(first, []byte("step... "))
			for range lines / 2 {
				k.write(second, []byte(line+line))
			}
			k.write(first, []byte("done\n"))
			assert.Zero(t, time.Since(start))
			assert.True(t, want(strings.Repeat(line, lines)) == shown(), "%d lines", lines)
		})
	}
}

func TestLongLineOutlastsAFullMemory(t *testing.T) {
	onSink(t, false, func(k *sink, first, second *author, shown func() string) {
		long, flood := strings.Repeat("a", longLine), strings.Repeat("b", mostHeld)+"\n"
		k.write(first, []byte(long))
		k.write(second, []byte(flood))
		go k.write(second, []byte("last\n"))
		assert.Len(t, shown(), longLine)
		assert.Equal(t, len(flood), k.held, "memory is bounded")
		k.write(first, []byte("\n"))
		assert.True(t, long+"\n"+flood+"last\n" == shown())
	})
}

func TestProcessMapping(t *testing.T) {
	assert.Equal(t, "(vector,(0,1,4))", processMapping([]int{4}))
	assert.Equal(t, "(vector,(0,2,3),(2,1,2))", processMapping([]int{3, 3, 2}))
}
