// Package validate finds the mistakes in an agent's files that would otherwise
// show only in its log, or not at all.
package validate

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/agentfiles"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
)

const (
	failure   = agentfiles.Error
	warning   = agentfiles.Warning
	unchecked = agentfiles.Unchecked
)

// Result is what Run found.
type Result struct {
	Findings        agentfiles.Findings
	files, policies int
}

// Setup is an agent and its policies, and what has been found in them so far.
type Setup struct {
	agentfiles.Findings
	Agent *agentfiles.Agent
	// AgentKnown is unset if the agent's blocks were not given or not all
	// read, and AllRead if any file was not. Nothing is then called missing
	// that may stand in what is unread.
	AgentKnown, AllRead bool
	// Policies are those that are enabled, and Disabled the others.
	Policies, Disabled []*Policy

	plugins Plugins
}

// Run checks the files and directories. With live it also asks Nomad, and the
// cloud of every driver that can connect.
func Run(ctx context.Context, paths []string, plugins Plugins, live bool) Result {
	var files agentfiles.Files
	for _, path := range paths {
		files.Read(path)
	}
	if files.Count == 0 && files.Broken == 0 {
		files.Findings.Add(failure, agentfiles.Position{File: paths[0]}, "there is nothing to check")
	}
	if files.Agent != nil && len(files.Policies) == 0 && files.Broken == 0 {
		readPolicyDir(&files)
	}
	v := check(&files, plugins)
	if live {
		v.checkLive(ctx)
	}
	findings := files.Certain(v.Findings)
	return Result{findings.Sorted(), files.Count, len(files.Policies)}
}

func readPolicyDir(files *agentfiles.Files) {
	dir := files.Agent.PolicyDir
	if dir.Value == "" {
		return
	}
	if _, err := os.Stat(dir.Value); err != nil {
		files.Findings.Add(unchecked, dir.Position, "the policies: %s cannot be reached from here; name their directory too", dir.Value)
		return
	}
	files.Read(dir.Value)
}

func check(files *agentfiles.Files, plugins Plugins) *Setup {
	v := &Setup{Findings: files.Findings, plugins: plugins, Agent: files.Agent, AllRead: files.AllRead()}
	if v.AgentKnown = files.AgentKnown(); v.Agent == nil {
		v.Agent = agentfiles.NewAgent()
	}
	v.checkAgent()
	for _, written := range files.Policies {
		first := len(v.Findings)
		if p := v.checkPolicy(written); p.Enabled {
			v.Policies = append(v.Policies, p)
		} else {
			v.Disabled = append(v.Disabled, p)
			excuseDisabled(v.Findings[first:], p)
		}
		// A secret is out whether or not the agent runs the policy.
		v.checkSecrets(written)
	}
	v.checkGroups()
	for _, plugin := range plugins.Others {
		if plugin.CheckTogether != nil {
			plugin.CheckTogether(v)
		}
	}
	if plugins.CheckTargets != nil {
		plugins.CheckTargets(v)
	}
	return v
}

func excuseDisabled(findings agentfiles.Findings, p *Policy) {
	for i, f := range findings {
		if f.Severity == failure && f.File == p.File {
			findings[i].Severity, findings[i].Message = warning, f.Message+" (the policy is disabled)"
		}
	}
}

// Failed reports whether any finding is an error.
func (r Result) Failed() bool { return len(r.Findings.Of(failure)) > 0 }

// Write prints one line for each finding, and a summary.
func (r Result) Write(out io.Writer) error {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintln(&text, plain.Line(f.String()))
	}
	fmt.Fprintf(&text, "%s, %s: %s, %s, %d not checked\n",
		plain.Count(r.files, "file", "files"), plain.Count(r.policies, "policy", "policies"),
		plain.Count(len(r.Findings.Of(failure)), "error", "errors"),
		plain.Count(len(r.Findings.Of(warning)), "warning", "warnings"), len(r.Findings.Of(unchecked)))
	_, err := io.WriteString(out, text.String())
	return err
}
