package agentfiles

import (
	"cmp"
	"path"
	"regexp"
	"strings"
)

var scalingBlock = regexp.MustCompile(`(?ms)^\s*scaling\s+"|"scaling"\s*:.*"policy"`)

// checkChangeModes finds the policies whose edits the agent would never see. It
// reads a policy file once, and a reload keeps what it read.
func (f *Files) checkChangeModes(templates []jobTemplate) {
	for _, t := range templates {
		key := "change_mode"
		if t.Has("ChangeMode") {
			key = "ChangeMode"
		}
		mode := f.jobText(t.Block, key)
		if mode != "signal" && mode != "noop" || !f.holdsPolicies(t) {
			continue
		}
		// Without directives the text changes only with the job, which replaces the task.
		severity, edit := Error, "a change to this policy"
		if t.data != nil && !strings.Contains(t.data.text, cmp.Or(t.left, "{{")) {
			severity, edit = Warning, "any change that a directive makes to this policy"
		}
		f.Findings.AddForKey(severity, t.Locate(key), `%s = %q: the agent ignores %s until it restarts; use "restart"`, key, mode, edit)
	}
}

// holdsPolicies goes by the destination where the text may come from elsewhere.
func (f *Files) holdsPolicies(t jobTemplate) bool {
	if t.isAutoscalers() {
		return scalingBlock.MatchString(t.data.text)
	}
	dir := "policies"
	if f.Agent != nil {
		dir = cmp.Or(f.Agent.PolicyDir.Value, dir)
	}
	return agentReads(t.destination) && path.Base(path.Dir(t.destination)) == path.Base(dir)
}
