package scenario

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/bundle"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
)

// try runs a command of the binaries on the agent's file ledger.
func (s *setup) try(args ...string) (code int, output string) {
	var out strings.Builder
	code = bundle.Strategy().Run(s.Context(), append(args, "-state-dir", s.Block()["state_dir"]), nil, &out, &out)
	return code, out.String()
}

// command is try for one that must succeed.
func (s *setup) command(args ...string) string {
	s.Helper()
	code, output := s.try(args...)
	require.Zero(s, code, output)
	return output
}

// send is for either ledger, and does not wait for an answer.
func (s *setup) send(command ledger.Command) {
	s.Helper()
	_, err := s.ledger().Send(s.Context(), s.record(class), command)
	require.NoError(s, err)
}

type shownState struct {
	State, Advice string
	Since         *time.Time
}

// state is what status says of the first group.
func (s *setup) state() shownState {
	s.Helper()
	var report struct{ Groups []shownState }
	require.NoError(s, json.Unmarshal([]byte(s.command("status", "-json")), &report))
	require.NotEmpty(s, report.Groups)
	return report.Groups[0]
}
