package virtual

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Log keeps the plugins' lines as "15:04:05 [level] message key=value".
type Log struct {
	mu    sync.Mutex
	lines []string
}

// Accept is for hclog.
func (l *Log) Accept(_ string, level hclog.Level, message string, fields ...any) {
	if level == hclog.Trace {
		return
	}
	var line strings.Builder
	fmt.Fprintf(&line, "%s [%s] %s", time.Now().UTC().Format(time.TimeOnly), level, message)
	for pair := range slices.Chunk(fields, 2) {
		fmt.Fprintf(&line, " %v=%v", pair[0], pair[len(pair)-1])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, line.String())
}

// Lines gives the lines that hold every one of the parts.
func (l *Log) Lines(parts ...string) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.lines), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

// Clear forgets the lines so far.
func (l *Log) Clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = nil
}

func (l *Log) dumpIfFailed(t testing.TB) {
	const most = 60
	if lines := l.Lines(); t.Failed() {
		t.Logf("the end of the plugins' log:\n%s", strings.Join(lines[max(0, len(lines)-most):], "\n"))
	}
}
