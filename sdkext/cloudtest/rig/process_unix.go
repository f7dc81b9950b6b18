//go:build unix

package rig

import (
	"os/exec"
	"syscall"
)

// joinGroup makes cmd start in a process group, or in a new one if id is zero.
func joinGroup(cmd *exec.Cmd, id int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: id}
	return nil
}
