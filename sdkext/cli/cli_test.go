package cli

import (
	"context"
	"runtime/debug"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/ledger"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/target"
)

// acme is as little as someone else's driver may be.
var acme = provider.Driver{
	Name:     "acme",
	PoolKeys: []string{"rack"},
	Explain: func(_, message string) refusal.Explanation {
		if strings.Contains(message, "QUOTA") {
			return refusal.Explanation{Class: refusal.Quota, Scope: "the account"}
		}
		return refusal.Explanation{Class: refusal.Unknown, Scope: "the pool"}
	},
	PoolID: func(pool provider.PoolConfig) (string, error) {
		rack := pool.Settings.String("rack")
		if rack == "" {
			pool.Settings.Reject("rack", "a rack's name")
		}
		return rack, pool.Settings.Err()
	},
}

func run(ctx context.Context, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = Target(acme, validate.Plugins{}).Run(ctx, args, strings.NewReader("QUOTA_EXCEEDED\n"), &out, &errs)
	return code, out.String(), errs.String()
}

func TestCommandsAndExitCodes(t *testing.T) {
	const example = "testdata"
	for _, test := range []struct {
		args           string
		code           int
		stdout, stderr string
	}{
		{"", exitUsage, "^$", "acme is a target plugin"},
		{"--help", exitOK, `validate \[-live\] PATH`, "^$"},
		{"help status", exitOK, "-state-dir", "^$"},
		{"-version", exitOK, `^acme v\d`, "^$"},
		{"stats", exitUsage, "^$", `unknown command "stats"; the nearest is "status"`},
		{"explain", exitOK, "line 1: quota", "^$"},
		{"explain errors.txt", exitUsage, "^$", "reads standard input"},
		{"explain -\x1b[2J", exitUsage, "^$", `not defined: -\\x1b`},
		{"validate", exitUsage, "^$", "validate needs"},
		{"validate " + example + " " + example + "/policies", exitOK, "^2 files, 1 policy: 0 errors, 0 warnings, 0 not checked\n$", "^$"},
		{"validate " + example + "/policies -live", exitOK, "the cloud", "^$"},
		{"validate absent.hcl", exitFailed, "absent.hcl: error", "^$"},
		{"pause", exitUsage, "^$", `expected: pause GROUP\[/POOL\]`},
		{"pause batch -for=-1h", exitUsage, "^$", "expected a duration such as 30m"},
		{"pause batch -reason=" + strings.Repeat("x", 201), exitUsage, "^$", "at most 200 bytes"},
		{"retry batch spot", exitUsage, "^$", "expected: retry GROUP"},
		{"replace batch", exitUsage, "^$", "expected: replace GROUP NODE"},
		{"resume batch -state-dir absent", exitFailed, "^$", "cannot be read"},
		{"events -state-dir absent", exitFailed, "^$", "absent"},
		{"events -state-dir " + example, exitOK, "^No events", "^$"},
		{"status -ledger=consul", exitUsage, "^$", "expected file or nomad"},
		{"status -state-dir x -config y", exitUsage, "^$", "give one of them"},
		{"status -state-dir absent", exitFailed, "cannot be read", "^$"},
		{"status -config " + example + "/policies", exitFailed, "^$", "names no agent file"},
	} {
		code, stdout, stderr := run(t.Context(), strings.Fields(test.args)...)
		assert.Equal(t, test.code, code, test.args)
		assert.Regexp(t, test.stdout, stdout, test.args)
		assert.Regexp(t, test.stderr, stderr, test.args)
	}
}

func TestWatchFindsThePluginsDefaultLedger(t *testing.T) {
	t.Setenv("NOMAD_ALLOC_DIR", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		records, err := ledger.Open(nil, hclog.NewNullLogger(), nil)
		require.NoError(t, err)
		time.AfterFunc(time.Second, func() { records.PutGroup(t.Context(), ledger.Group{Name: "batch"}) })
		ctx, cancel := context.WithTimeout(t.Context(), watchInterval+time.Second)
		defer cancel()
		code, stdout, _ := run(ctx, "status", "-json", "-watch")
		assert.Equal(t, exitOK, code)
		assert.Regexp(t, `^.*"groups":\[\].*\n.*"name":"batch".*\n$`, stdout)
	})
}

func TestVersion(t *testing.T) {
	built := func(version string, settings ...debug.BuildSetting) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Version: version}, Settings: settings}
	}
	assert.Equal(t, "v1.2.3", versionOf("v1.2.3", built("v1.0.0")))
	assert.Equal(t, "v1.0.0", versionOf("", built("v1.0.0")))
	assert.Equal(t, unreleased, versionOf("", built("(devel)")))
	assert.Equal(t, unreleased+"+0123456", versionOf("",
		built("v0.0.0-20260101000000-0123456789ab", debug.BuildSetting{Key: "vcs.revision", Value: "0123456789ab"})))
}

func TestNameOnWindows(t *testing.T) {
	plugin := target.New(acme, hclog.NewNullLogger())
	defer plugin.Close()
	info, err := renamed{plugin, agentfiles.NameOn("windows", "gce-mig")}.PluginInfo()
	require.NoError(t, err)
	assert.Equal(t, "gce-mig.exe", info.Name)
	assert.Equal(t, "aws-ec2-fleet", agentfiles.NameOn("windows", "aws-ec2-fleet"))
	assert.Equal(t, "gce-mig", agentfiles.NameOn("linux", "gce-mig"))
}
