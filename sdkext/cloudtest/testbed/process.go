//go:build integration && linux

package testbed

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	portAttempts = 5
	tailLines    = 40
)

// process is a server with a directory of its own, which is also its HOME.
type process struct {
	dir    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess runs the command that prepare returns, and waits until it has
// printed banner. Another process may take a port between its choice and its
// use, so prepare may be called again.
func startProcess(banner string, prepare func(dir string) (*exec.Cmd, error)) (*process, error) {
	for attempt := 1; ; attempt++ {
		// The name is short because Nomad puts Unix sockets below it.
		dir, err := os.MkdirTemp("", "bed")
		if err != nil {
			return nil, err
		}
		p := &process{dir: dir, exited: make(chan struct{})}
		if err = p.run(banner, prepare); err == nil {
			return p, nil
		}
		output := p.tail()
		err = errors.Join(err, p.stop())
		if attempt == portAttempts || !strings.Contains(output, "already in use") {
			return nil, fmt.Errorf("%w\n%s", err, output)
		}
	}
}

func (p *process) run(banner string, prepare func(dir string) (*exec.Cmd, error)) error {
	cmd, err := prepare(p.dir)
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(p.dir, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, output, output
	// Nothing is inherited, least of all credentials or a real cluster's address.
	cmd.Env = append(cmd.Env, "HOME="+p.dir, "TMPDIR="+p.dir, "PATH=/usr/bin:/bin")
	// A test that times out runs no clean-up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd = cmd
	go func() {
		_ = cmd.Wait() // Its output says why it ended.
		close(p.exited)
	}()

	timeout := time.After(Patience)
	for !strings.Contains(p.output(), banner) {
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited", cmd.Path)
		case <-timeout:
			return fmt.Errorf("%s never printed %q", cmd.Path, banner)
		case <-time.After(poll):
		}
	}
	return nil
}

func (p *process) output() string {
	output, _ := os.ReadFile(filepath.Join(p.dir, "output")) // No file is no output.
	return string(output)
}

func (p *process) tail() string {
	lines := strings.Split(p.output(), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// stop ends the process as a power cut would, and removes its files.
func (p *process) stop() error {
	if p.cmd != nil {
		if p.cmd.Process.Signal(syscall.SIGSTOP) == nil {
			killDescendants(p.cmd.Process.Pid)
		}
		_ = p.cmd.Process.Kill() // It may have exited by itself.
		<-p.exited
		killOrphans(p.dir)
	}
	return errors.Join(unmountBelow(p.dir), os.RemoveAll(p.dir))
}

// killDescendants goes by parentage, since Nomad starts its tasks in sessions
// of their own so that they outlive it. Each is frozen first, lest it fork.
func killDescendants(parent int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // The pattern is valid.
	for _, path := range stats {
		stat, err := os.ReadFile(path)
		// The state and the parent follow the name, which may hold anything.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if err != nil || len(fields) < 2 || fields[1] != strconv.Itoa(parent) {
			continue
		}
		if child, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && syscall.Kill(child, syscall.SIGSTOP) == nil {
			killDescendants(child)
			_ = syscall.Kill(child, syscall.SIGKILL)
		}
	}
}

// killOrphans ends what a task of the client in dir has left behind. Without
// root, Nomad has no cgroup by which to find it.
func killOrphans(dir string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ") // The pattern is valid.
	for _, path := range paths {
		environment, _ := os.ReadFile(path) // What cannot be read is not ours.
		pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if err == nil && bytes.Contains(environment, []byte("NOMAD_ALLOC_DIR="+dir+"/")) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have exited by itself.
		}
	}
}

// unmountBelow removes the tmpfs that a client run as root mounts for each task's secrets.
func unmountBelow(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	errs := []error{err}
	for _, line := range slices.Backward(strings.Split(string(mounts), "\n")) {
		if fields := strings.Fields(line); len(fields) > 1 && strings.HasPrefix(fields[1], dir+"/") {
			errs = append(errs, syscall.Unmount(fields[1], syscall.MNT_DETACH))
		}
	}
	return errors.Join(errs...)
}

// freePorts picks from below the range that the kernel gives to connections
// and to other tests' listeners.
func freePorts(n int) ([]int, error) {
	const lowest, span, tries = 10000, 10000, 1000
	var ports []int
	for range tries {
		port := lowest + rand.IntN(span)
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			continue
		}
		defer listener.Close()
		if ports = append(ports, port); len(ports) == n {
			return ports, nil
		}
	}
	return nil, errors.New("found no free port")
}

// ReservePorts gives a test a range of its own, above those of freePorts and
// below the kernel's. A listener just below it tells other tests that it is taken.
func ReservePorts(t testing.TB) (first, last int) {
	t.Helper()
	const lowest, size, ranges = 20000, 100, 120
	for _, i := range rand.Perm(ranges) {
		port := lowest + i*size
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			t.Cleanup(func() { _ = listener.Close() }) // Nothing was written.
			return port + 1, port + size - 1
		}
	}
	t.Fatal("found no free range of ports")
	return 0, 0
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
