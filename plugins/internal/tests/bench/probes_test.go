//go:build bench && linux

package bench

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// statsdFlush is the longest that the agent keeps a timing to itself.
const statsdFlush = 110 * time.Millisecond

// callTimes collects the agent's own timings of one kind of call, which it sends to statsd.
type callTimes struct {
	address string

	mu    sync.Mutex
	times []time.Duration
}

func listenForTimes(t *testing.T, call string) *callTimes {
	timing := regexp.MustCompile(`\.plugin\.` + regexp.QuoteMeta(call) + `\.invoke_ms.*:([0-9.]+)\|ms$`)
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s := &callTimes{address: conn.LocalAddr().String()}
	go func() {
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			if match := timing.FindStringSubmatch(lines.Text()); match != nil {
				took, _ := time.ParseDuration(match[1] + "ms")
				s.mu.Lock()
				s.times = append(s.times, took)
				s.mu.Unlock()
			}
		}
	}()
	return s
}

func (s *callTimes) latest(n int) []time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.times[len(s.times)-n:])
}

var residentPeak = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMemory gives the most that the agent, and its plugins whose names start
// so together, have had resident, in MB.
func (c *cluster) peakMemoryOf(name string) (agent, plugins float64) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		require.NoError(c, err)
		return string(text)
	}
	peak := func(pid string) float64 {
		kibibytes, err := strconv.ParseFloat(residentPeak.FindStringSubmatch(read("/proc/" + pid + "/status"))[1], 64)
		require.NoError(c, err)
		return kibibytes * 1024 / 1e6
	}
	pid := strconv.Itoa(c.agent.PID())
	all, err := filepath.Glob("/proc/[0-9]*/status")
	require.NoError(c, err)
	for _, path := range all {
		// Any other process may end meanwhile.
		if status, _ := os.ReadFile(path); strings.HasPrefix(string(status), "Name:\t"+name) &&
			strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%s\n", pid)) {
			plugins += peak(filepath.Base(filepath.Dir(path)))
		}
	}
	return peak(pid), plugins
}
