//go:build !unix

package rig

import (
	"errors"
	"os/exec"
)

func joinGroup(*exec.Cmd, int) error { return errors.New("running the agent needs a Unix system") }
