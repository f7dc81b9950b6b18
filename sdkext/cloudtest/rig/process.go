package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"time"
)

// process is the agent, in a process group with its plugins and a watchdog.
// The watchdog kills the group when its input closes. That happens however we
// end, so not even a test that is killed leaves an agent behind.
type process struct {
	cmd      *exec.Cmd
	watchdog *exec.Cmd
	leash    io.Closer
	// alive ends, with the reason as its cause, once the agent has exited and
	// its output has been read.
	alive context.Context
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	watchdog := exec.Command("/bin/sh", "-c", "read -r line; kill -s KILL 0")
	// The watchdog must never run in our own group.
	if err := joinGroup(watchdog, 0); err != nil {
		return nil, err
	}
	leash, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}

	cmd.WaitDelay = time.Second
	if err = joinGroup(cmd, watchdog.Process.Pid); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = leash.Close()
		_ = watchdog.Wait()
		return nil, err
	}
	alive, exited := context.WithCancelCause(context.Background())
	go func() {
		if err := cmd.Wait(); err != nil {
			exited(fmt.Errorf("the agent exited: %w", err))
		}
		exited(errors.New("the agent exited"))
	}()
	return &process{cmd: cmd, watchdog: watchdog, leash: leash, alive: alive}, nil
}

func (p *process) kill() {
	_ = p.leash.Close()
	_ = p.watchdog.Wait()
	// In case something else had already ended the watchdog.
	_ = p.cmd.Process.Kill()
	<-p.alive.Done()
}
