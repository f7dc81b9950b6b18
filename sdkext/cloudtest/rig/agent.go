package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 10 * time.Second
	portAttempts = 5

	// signalGrace covers the few instructions between the agent's last line of
	// start-up and its taking over SIGHUP, which until then would kill it.
	signalGrace = 100 * time.Millisecond
)

// overridesHCL is a file, not flags, because a reload forgets the flags.
const overridesHCL = `
log_json   = true
log_level  = %q
plugin_dir = %q

http {
  bind_address = "127.0.0.1"
  bind_port    = %d
}

nomad {
  address = %q
}

policy {
  dir = %q
  %s
}

apm "prometheus" {
  driver = "prometheus"
  config = {
    address = %q
  }
}
`

// Run starts the agent, for the first time or again, and returns once it has
// launched its plugins.
func (r *Rig) Run() error {
	if r.Running() {
		return errors.New("rig: the agent is already running")
	}
	// The agent cannot pick a port for itself, and another process may take the
	// one picked for it, so a lost race is run again.
	for attempt := 1; ; attempt++ {
		r.Kill()
		log := r.Log.FromNow()
		r.sinceRun = log
		err := r.launch(log)
		if err == nil {
			return nil
		}
		r.Kill()
		if attempt == portAttempts || log.Count("address already in use") == 0 {
			return fmt.Errorf("rig: starting the agent: %w\n%s", err, log)
		}
	}
}

func (r *Rig) launch(log *Log) error {
	port, err := freePort()
	if err != nil {
		return err
	}
	defaults := Keys{}
	if r.opts.DefaultInterval > 0 {
		defaults["default_evaluation_interval"] = r.opts.DefaultInterval.String()
	}
	overrides := fmt.Sprintf(overridesHCL, cmp.Or(r.opts.LogLevel, "debug"), r.path("plugins"), port,
		r.nomadAddress(), r.path("policies"), defaults.hcl(), r.prometheusURL)
	if err := r.write("overrides.hcl", overrides); err != nil {
		return err
	}
	cmd := exec.Command(r.opts.AgentBinary, "agent", "-config", r.path("agent.hcl"), "-config", r.path("overrides.hcl"))
	cmd.Dir, cmd.Env = r.dir, r.Environ()
	output := &lineWriter{log: r.Log}
	cmd.Stdout, cmd.Stderr = output, output
	if r.agent, err = startProcess(cmd); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(r.agent.alive, startTimeout)
	defer cancel()
	_, err = log.wait(ctx, 1, []string{"starting policy source"})
	return err
}

// Running reports whether the agent's process is alive.
func (r *Rig) Running() bool { return r.agent != nil && r.agent.alive.Err() == nil }

// PID returns the agent's process ID, or zero if it is not running.
func (r *Rig) PID() int {
	if !r.Running() {
		return 0
	}
	return r.agent.cmd.Process.Pid
}

// Reload sends SIGHUP and waits until the agent has begun to reload.
func (r *Rig) Reload() error {
	if !r.Running() {
		return errors.New("rig: the agent is not running")
	}
	time.Sleep(signalGrace)
	log := r.Log.FromNow()
	if err := r.agent.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.agent.alive, startTimeout)
	defer cancel()
	_, err := log.wait(ctx, 1, []string{"reloading Autoscaler configuration"})
	return err
}

// Stop asks the agent to shut down, and kills whatever is left.
func (r *Rig) Stop() {
	if r.Running() && r.agent.cmd.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-r.agent.alive.Done():
		case <-time.After(stopTimeout):
		}
	}
	r.Kill()
}

// Kill ends the agent and its plugins at once, as a power cut would.
func (r *Rig) Kill() {
	if r.agent != nil {
		r.agent.kill()
		r.agent = nil
	}
}

// Restart is Kill followed by Run. Files, the state directory too, are kept.
func (r *Rig) Restart() error {
	r.Kill()
	return r.Run()
}

func freePort() (int, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
