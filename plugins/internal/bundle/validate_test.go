package bundle

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/validate"
)

func TestExamplesPassInEveryForm(t *testing.T) {
	dirs, err := filepath.Glob("../../../examples/*")
	require.NoError(t, err)
	for _, dir := range append(dirs, "testdata/chain") {
		example := load(t, dir)
		if len(example) == 0 {
			continue
		}
		for form, files := range map[string]setup{"HCL": example, "CRLF": example.withCRLF(), "JSON": example.asJSON(t)} {
			t.Run(filepath.Base(dir)+"/"+form, func(t *testing.T) {
				result := validate.Run(t.Context(), files.enter(t), all(), false)
				assert.Empty(t, result.Findings.Of(failure))
				assert.Empty(t, result.Findings.Of(warning))
			})
		}
	}
}

func TestMistakes(t *testing.T) {
	const (
		agent    = agentFile
		spot     = spotFile
		standard = standardFile
	)
	for _, test := range []struct{ file, old, replacement, want string }{
		// Keys and values.
		{spot, "capacity_type ", "capacity_typ ", `:22: error: unknown key "capacity_typ"; the nearest known one is "capacity_type"`},
		{spot, "target         = 70", "target = 70\ntreshold = 1", `:14: error: unknown key "treshold"; the nearest known one is "threshold"`},
		{standard, "priority=2", "priorty=2", `:18: error: pool_c: unknown key "priorty"`},
		{agent, "backoff_max", "backof_max", `:10: error: unknown key "backof_max"`},
		{spot, "cooldown", "coldown", `:6: error: Unsupported argument: An argument named "coldown" is not expected here. Did you mean "cooldown"?`},
		{spot, `"1m"`, "60", `:6: error: cooldown = "60": expected a duration`},
		{spot, `"subnet-a"`, `"vpc-1"`, `:21: error: subnet_ids = "vpc-1"`},
		{spot, `"subnet-a"`, `["subnet-a"]`, `:21: error: Unsuitable value type`},
		{spot, `"subnet-a"`, "var.subnets", `:21: error: the agent allows no variables or functions`},
		{spot, `"subnet-a"`, `"subnet-a`, `:21: error: Invalid multi-line string`},
		{spot, "= 70", `= "most"`, ":13: error: mode target-value: invalid value for `target`"},
		{spot, "capacity_type ", `state_dir = "x"` + "\ncapacity_type ", `:22: error: "state_dir" is read only from the agent's plugin block`},
		{standard, "zone=europe-west1-c", "zone=europe", `:18: error: pool_c: zone = "europe"`},
		{standard, " mig_name=batch-c", "", `:18: error: pool_c: mig_name is not set`},
		{agent, `"2m"`, `"soon"`, `:10: error: backoff_max = "soon"`},
		{agent, `"acme"`, `"ac me"`, `:17: error: project = "ac me"`},
		{agent, `backoff_max = "2m"`, `aws_role_arn = "scaler"`, `:10: error: aws_role_arn = "scaler"`},
		{agent, `"file"`, `"consul"`, `:24: error: ledger = "consul"`},
		{agent, `driver = "gce-mig"`, `driver = "gce_mig"`, `:14: error: driver = "gce_mig": expected "gce-mig"`},
		{spot, "min     = 0", "min = 60", `:3: error: min = 60`},

		// Names.
		{spot, `target "ec2"`, `target "aws-ec2-fleet"`, `:16: error: the agent has no target block named "aws-ec2-fleet"`},
		{spot, `"nomad-apm"`, `"prometheus"`, `:8: error: the agent has no apm block named "prometheus"`},
		{spot, `capacity_group       = "spot"`, `capacity_group = "cheap"`, `:11: error: capacity_group = "spot": expected the group of this policy's target, which is "cheap"`},
		{spot, "standard:2", "standart:2", `:12: error: chain member "standart": no target in the files given has that capacity_group; the nearest group is standard`},
		{standard, "\"standard\"\n      pool_b", "\"spot\"\n      pool_b", `:16: error: group "spot" is also that of policy "spot"`},

		// Chains.
		{standard, `"batch"`, `"gce"`, `:7: error: chain members must measure the same, but this check asks nomad-apm for "node_percentage-allocated_cpu/gce/class"`},
		{standard, "allocated_cpu", "allocated_memory", `:7: error: chain members must measure the same`},
		{spot, "max     = 50", "max = 40", `:12: error: the chain's bounds for "spot" disagree with the policy's min and max; expected "spot:0-40"`},
		{standard, "min     = 2", "min = 1", `:10: error: the chain's bounds for "standard" disagree`},
		{standard, "spot:0-50", "spot:0-30", `:10: error: the chain differs from that at policies/spot.hcl:12`},
		{spot, "spot:0-50", "spot", `:12: error: chain = "spot, standard:2-20": expected an upper bound`},
		{standard, "= 70", "= 80", `:8: warning: the mode or its keys differ`},
		{standard, "node_class ", "node_pool ", `:7: error: the agent expands a short query only`},

		// Ledgers.
		{agent, `"file"`, `"nomad"`, `:24: error: strategy "capacity-aware" would not share a ledger with target "ec2" at agent.hcl:6`},
		{agent, `ledger = "file"`, `state_dir = "/srv/state"`, `:24: error: strategy "capacity-aware" would not share a ledger`},

		{standard, "  enabled = true\n", "", `:1: warning: the agent ignores a policy that does not say enabled = true`},
	} {
		t.Run(test.want, func(t *testing.T) {
			files := chain(t).edit(t, test.file, test.old, test.replacement)
			for _, form := range []setup{files, files.withCRLF()} {
				lines := form.validate(t)
				assert.True(t, slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, test.file+test.want) }),
					strings.Join(lines, "\n"))
			}
		})
	}
}

func TestJSONHasLinesToo(t *testing.T) {
	files := chain(t).edit(t, agentFile, `"2m"`, `"soon"`).edit(t, standardFile, "priority=2", "priority=high").asJSON(t)
	lineOf := func(name, text string) string {
		before, _, _ := strings.Cut(files[name], text)
		return fmt.Sprintf("%s:%d: error: ", name, 1+strings.Count(before, "\n"))
	}
	requireFindings(t, files.validate(t),
		lineOf("agent.json", "soon")+"backoff_max", lineOf("policies/standard.json", "high")+"pool_c: priority")
}

func TestALongQueryEqualsItsShortForm(t *testing.T) {
	files := chain(t).edit(t, standardFile, `"batch"`, `"gce"`).
		edit(t, standardFile, "percentage-allocated_cpu", "node_percentage-allocated_cpu/batch/class")
	requireFindings(t, files.validate(t))
}

const secondPolicy = `scaling "again" {
  enabled = true
  min     = 1
  max     = 5
  policy {
    check "fixed" {
      strategy "fixed-value" { value = 1 }
    }
    target "gce-mig" {
      node_class = "batch"
      pool_x     = "zone=europe-west1-c mig_name=batch-c"
    }
  }
}`

func TestTwoPoliciesOnOnePool(t *testing.T) {
	files := chain(t)
	files["policies/z.hcl"] = secondPolicy
	requireFindings(t, files.validate(t), `policies/z.hcl:11: error: pool acme/europe-west1-c/batch-c is also scaled by policy "standard"`)

	delete(files, agentFile)
	assert.Contains(t, strings.Join(files.validate(t), "\n"), "policies/z.hcl:11: error: pool ")
}

func TestDisabledPoliciesFailNothing(t *testing.T) {
	files := chain(t).edit(t, standardFile, "true", "false").edit(t, standardFile, "priority=2", "priority=high")
	files["policies/z.hcl"] = secondPolicy
	requireFindings(t, files.validate(t),
		`policies/spot.hcl:12: warning: chain member "standard" belongs to the disabled policy`,
		`policies/standard.hcl:18: warning: pool_c: priority = "high"`)
}

func TestPoliciesAloneLeaveTheAgentsKeysUnchecked(t *testing.T) {
	files := chain(t)
	delete(files, agentFile)
	requireFindings(t, files.validate(t),
		`policies/spot.hcl:16: could not check: target "ec2"`,
		`policies/standard.hcl:14: could not check: project is not set here`)
}

func TestAMemberMayBeAnotherAgentsOnlyWithTheNomadLedger(t *testing.T) {
	files := chain(t).edit(t, agentFile, `"file"`, `"nomad"`).
		edit(t, agentFile, `backoff_max = "2m"`, `ledger = "nomad"`).edit(t, agentFile, `project = "acme"`, `ledger = "nomad"`)
	delete(files, standardFile)
	requireFindings(t, files.validate(t), `policies/spot.hcl:12: could not check: chain member "standard"`)

	files.edit(t, agentFile, `aws_region  = "us-east-1"`, `nomad_namespace = "batch"`)
	assert.Contains(t, strings.Join(files.validate(t), "\n"), "would not share a ledger")
}

func TestALaterAgentFileReplacesAWholeConfig(t *testing.T) {
	files := chain(t)
	files["later.hcl"] = `target "gce-mig" {
  driver = "gce-mig"
  config = { backoff_max = "1m" }
}`
	requireFindings(t, files.validate(t),
		"later.hcl:1: warning: this config replaces the whole of that at agent.hcl:14",
		"policies/standard.hcl:17: error: pool_b: project is not set", "policies/standard.hcl:18: error: pool_c: project is not set")
}

func TestTheAgentsDirectoriesAreFollowed(t *testing.T) {
	files := chain(t).edit(t, spotFile, `"1m"`, "60")
	files[agentFile] += "plugin_dir = \".\"\npolicy { dir = \"policies\" }\n"
	files["policies/.#spot.hcl"] = "an editor's lock"
	files.enter(t)
	for _, name := range []string{"aws-ec2-fleet", "capacity-aware"} {
		require.NoError(t, os.WriteFile(name, nil, 0o700))
	}
	requireFindings(t, printed(t, validate.Run(t.Context(), []string{agentFile, "./" + agentFile}, all(), false)),
		"agent.hcl:14: warning: plugin_dir holds no executable gce-mig, so the agent will use its built-in driver",
		"policies/spot.hcl:6: error: cooldown")
}

func TestSecretsAreFoundAndNeverPrinted(t *testing.T) {
	for _, line := range []string{
		`aws_secret_access_key = "hunter2"`,
		`nomad_token = "hunter2"`,
		`credentials = "{\"private_key\": \"hunter2\"}"`,
		`pool_d = "zone=europe-west1-d aws_session_token=hunter2 mig_name"`,
		`goal_ttl = "https://me:hunter2@example.invalid"`,
	} {
		t.Run(line, func(t *testing.T) {
			out := strings.Join(chain(t).edit(t, standardFile, "pool_b", line+"\npool_b").validate(t), "\n")
			assert.Regexp(t, `standard.hcl:17: error: \w+ holds a secret`, out)
			assert.NotContains(t, out, "hunter2")
		})
	}
	out := setup{"agent.json": `{"nomad": {"token": hunter}}`}.validate(t)
	requireFindings(t, out, "agent.json:1: error")
	assert.NotContains(t, out[0], "hunter")
}

func TestFilesThatCannotBeRead(t *testing.T) {
	setup{
		"big.hcl": strings.Repeat("#", 1<<20+1), "deep.hcl": "a = " + strings.Repeat("[", 100_000),
		"utf16.hcl": "\xff\xfea\x00", "notes.txt": "",
	}.enter(t)
	requireFindings(t, printed(t, validate.Run(t.Context(), []string{".", "absent\x1b.hcl", "notes.txt", "policies"}, all(), false)),
		`absent\x1b.hcl: error: `, "big.hcl: error: it is larger than the limit of 1 MiB", "deep.hcl:1: error: Nested too deeply",
		"notes.txt: error: the agent reads only", "policies: warning: it holds no", "utf16.hcl:1: error: Not UTF-8")
	assert.True(t, validate.Run(t.Context(), []string{"policies"}, all(), false).Failed())
}

func FuzzFiles(f *testing.F) {
	native := chain(f)
	encoded := native.asJSON(f)
	f.Add(native[agentFile], native[spotFile]+native[standardFile], false)
	f.Add(encoded["agent.json"], encoded["policies/standard.json"], true)
	f.Add(`{"nomad": null, "target": {"a": null}}`, `{"scaling": {"a": {"max": 1, "policy": [{"target": {"b": {}}}]}}}`, true)
	f.Fuzz(func(t *testing.T, agent, policies string, asJSON bool) {
		extension := map[bool]string{false: ".hcl", true: ".json"}[asJSON]
		files := setup{"agent" + extension: agent, "policies/all" + extension: policies}
		require.NoError(t, validate.Run(t.Context(), files.enter(t), all(), false).Write(io.Discard))
	})
}
