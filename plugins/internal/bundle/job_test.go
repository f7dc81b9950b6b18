package bundle

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/plugins/internal/aws/catalog"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/provider"
)

const (
	jobFile   = "job.nomad"
	templated = ": could not check: this line depends on a directive"
)

func job(t testing.TB, path string) setup {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return setup{jobFile: string(text)}
}

func certain(lines []string) []string {
	return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, templated) })
}

func TestWhatAJobLeavesToItsDirectivesIsUnchecked(t *testing.T) {
	files := job(t, "testdata/job.nomad")
	for _, form := range []setup{files, files.withCRLF()} {
		requireFindings(t, form.validate(t),
			jobFile+":20"+templated, jobFile+":27"+templated, jobFile+":43"+templated, jobFile+":56"+templated)
	}
}

func TestTheExampleJobPasses(t *testing.T) {
	requireFindings(t, certain(job(t, "../../../examples/nomad-job/autoscaler.nomad.hcl").validate(t)))
}

func TestMistakesInAJobsTemplates(t *testing.T) {
	for _, test := range []struct{ old, replacement, want string }{
		{`cooldown = "2m"`, `cooldown = "soon"`, `:46: error: cooldown = "soon"`},
		{`backoff_max = "2m"`, `backoff_max = "soon"`, `:29: error: backoff_max = "soon"`},
		{"aws_access_key_id", "aws_acces_key_id", `:27: error: unknown key "aws_acces_key_id"`},
		{"bind_port", "bind_prot", ":20: error: Unsupported argument"},
		{`node_class   = "web"`, "node_class = \"web\"\nnomad_token = \"[[ key \"a\" ]]\"", ":58: error: nomad_token holds a secret"},
		{`target = 70`, `target = "70`, ":51: error: Invalid multi-line string"},
		{"policies/web.hcl", "policies/web.tpl", ":36: error: the agent reads only files"},

		// A directive may make each of these right.
		{`cooldown = "2m"`, `cooldown = "[[ key "a" ]]m"`, ""},
		{"target = 70", `target = [[ if key "a" ]]70[[ else ]]80[[ end ]]`, ""},
		{"enabled = true\n  min     = 1", "enabled = [[ key \"a\" ]]\nmin = ${var.min}", ""},
		{`driver = "aws-asg"`, `driver = "{{ key "a" }}"`, ""},
		{`aws_asg_name = "${var.name}-web"`, `[[ key "web/target" ]]`, ":55: could not check: depending on the template's directives: aws_asg_name"},
		{`cooldown = "2m"`, "[[ if key \"a\" ]]\ncooldown = \"soon\"\n[[ end ]]", ":47: could not check: depending on the template's directives: cooldown"},
		{`cooldown = "2m"`, `cooldown = "[[ key "`, ":35: could not check: this template, whose directives cannot be parsed"},
		{`data            = <<EOT`, "data = file(\"web.hcl\")\nother = <<EOT", ":35: could not check: this template, whose text is not in the job"},
	} {
		t.Run(test.replacement, func(t *testing.T) {
			found := certain(job(t, "testdata/job.nomad").edit(t, jobFile, test.old, test.replacement).validate(t))
			if test.want == "" {
				requireFindings(t, found)
			} else {
				requireFindings(t, found, jobFile+test.want)
			}
		})
	}
}

func TestAJobFromNomadsAPI(t *testing.T) {
	files := chain(t).edit(t, spotFile, `"1m"`, `"soon"`)
	var templates []any
	for _, name := range []string{agentFile, spotFile, standardFile} {
		templates = append(templates, map[string]any{"DestPath": "local/" + name, "EmbeddedTmpl": files[name], "LeftDelim": "{{", "Vault": nil})
	}
	encoded, err := json.Marshal(map[string]any{"Job": map[string]any{"TaskGroups": []any{map[string]any{"Tasks": []any{map[string]any{"Templates": templates}}}}}})
	require.NoError(t, err)
	requireFindings(t, setup{"job.json": string(encoded)}.validate(t), `job.json (local/policies/spot.hcl):6: error: cooldown = "soon"`)
}

func TestAPolicyTemplateMustRestartTheAgent(t *testing.T) {
	const policy, agent = `left_delimiter  = "[["`, `destination = "local/agent.hcl"`
	text := job(t, "testdata/job.nomad")[jobFile]
	found := func(at, keys string) []string {
		return certain(setup{jobFile: text}.edit(t, jobFile, at, at+"\n"+keys).validate(t))
	}
	requireFindings(t, found(policy, `change_mode = "signal"`), jobFile+`:38: error: change_mode = "signal": the agent ignores a change`)
	requireFindings(t, found(policy, `change_mode = "noop"`), jobFile+`:38: error: change_mode = "noop"`)
	requireFindings(t, found(policy, `change_mode = "restart"`))
	requireFindings(t, found(policy, `change_mode = var.mode`))
	requireFindings(t, found(agent, `change_mode = "signal"`))

	// The policy comes whole from elsewhere.
	assert.Contains(t, found(`task "agent" {`, "template {\ndestination = \"local/policies/a.hcl\"\nchange_mode = \"noop\"\ndata = \"{{ key `a` }}\"\n}"),
		jobFile+`:15: error: change_mode = "noop": the agent ignores a change to this policy until it restarts; use "restart"`)

	encoded, err := json.Marshal(map[string]any{"DestPath": "local/a.hcl", "ChangeMode": "signal", "EmbeddedTmpl": `scaling "a" {}`})
	require.NoError(t, err)
	assert.Contains(t, setup{"job.json": `{"Job": {"TaskGroups": [{"Tasks": [{"Templates": [` + string(encoded) + `]}]}]}}`}.validate(t)[0],
		`job.json:1: warning: ChangeMode = "signal"`)
}

func TestAJobOfSomethingElse(t *testing.T) {
	requireFindings(t, setup{jobFile: `job "web" {}`}.validate(t), jobFile+": could not check: the job: none of its templates")
}

func TestNoStandInReachesTheCloud(t *testing.T) {
	driver := catalog.ASGDriver(regionFromEnvironment)
	driver.Connect = func(provider.Env) (provider.Cloud, error) { return nil, assert.AnError }
	requireFindings(t, certain(job(t, "testdata/job.nomad").validate(t, driver)),
		jobFile+":13: could not check: the Nomad token, since a job's task",
		jobFile+":55: could not check: the cloud, since a template supplies")
}

func FuzzJob(f *testing.F) {
	f.Add(job(f, "testdata/job.nomad")[jobFile])
	f.Fuzz(func(t *testing.T, text string) { setup{jobFile: text}.validate(t) })
}
