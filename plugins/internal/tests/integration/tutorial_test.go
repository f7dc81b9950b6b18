//go:build integration && linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/fakegce"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/rig"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest/testbed"
)

// readerShell has the reader's own rights in Nomad. Its make installs the
// plugins as they are built already, since other tests are running them.
const readerShell = `
nomad() { NOMAD_TOKEN="$READER_TOKEN" command nomad "$@"; }
make() { HOME="$READER_HOME" command make MAKE=true "$@"; }
`

// reader follows docs/tutorial.md.
type reader struct {
	batchCluster
	// dir stands for /etc/nomad-autoscaler.
	dir string
	// shell is what earlier commands have left for later ones.
	shell string
	// sinceRestart is the log of the latest agent.
	sinceRestart *rig.Log
}

func testTheTutorial(t *testing.T) {
	r := &reader{batchCluster: newBatchCluster(t, startScheduler(t), 2), shell: readerShell}
	r.AwaitNodes(t, 2)
	var err error
	r.agent, err = rig.New(rig.Options{
		World: r.world, NomadAddress: r.Address, DefaultInterval: 3 * time.Second,
		Env: []string{"NOMAD_TOKEN=" + r.Token(t, testbed.DocumentedPolicy(t))},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, r.agent.Close())
		if t.Failed() {
			t.Logf("the agent's output:\n%s", r.agent.Log)
		}
	})
	r.dir = filepath.Dir(r.agent.StateDir)

	page := strings.NewReplacer("/etc/nomad-autoscaler", r.dir, "/opt/nomad-autoscaler", r.dir).Replace(shipped(t, "docs/tutorial.md"))
	events := r.events()
	for _, part := range pagePart.FindAllStringSubmatch(page, -1) {
		switch language, block, event := part[1], part[2], part[3]; {
		case event != "":
			require.Contains(t, events, event)
			events[event]()
			delete(events, event)
		case language == "hcl":
			r.write(splitFile(t, block))
		case language == "diff":
			r.edit(splitFile(t, block))
		case language == "console":
			for _, command := range commandsOf(block) {
				r.enter(command)
			}
		default:
			t.Fatalf("this test cannot follow the block:\n%s", part[0])
		}
	}
	assert.Empty(t, events, "the page no longer has these")
	r.awaitSize(r.spot, 0)
	r.awaitSize(r.standard, 0)
	assert.Empty(t, r.agent.Log.Entries("Permission denied"))
}

// events play the cloud's part, and check what the page says in prose.
func (r *reader) events() map[string]func() {
	return map[string]func(){
		"the stock agent runs": func() {
			r.restart()
			awaitLog(r.T, r.agent.Log, rig.Evaluated)
		},
		"the dry run has planned a launch and made none": func() {
			awaitLog(r.T, r.sinceRestart, "external_plugin.gce-mig", "dry-run plan")
			require.Zero(r, r.world.Count(cloudtest.Match{Service: fakegce.Service, WritesOnly: true}))
		},
		"Google has one Spot VM left": func() { r.setSpotStock(1) },
		"the burst runs, after one round of launches": func() {
			r.awaitPlaced("load", 30)
			sizes := sizesAskedFor(r.T, r.sinceRestart)
			assert.Equal(r, []int{0, 8}, sizes[max(0, len(sizes)-2):])
		},
	}
}

func (r *reader) write(name, content string) {
	require.NoError(r, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
}

func (r *reader) edit(name, diff string) {
	content, err := os.ReadFile(filepath.Join(r.dir, name))
	require.NoError(r, err)
	before, after := sidesOf(diff)
	require.Equal(r, 1, strings.Count(string(content), before), "%s must have this once:\n%s", name, before)
	r.write(name, strings.Replace(string(content), before, after, 1))
}

func (r *reader) restart() {
	r.agent.Stop()
	r.sinceRestart = r.agent.Log.FromNow()
	require.NoError(r, r.agent.Run())
	require.NoError(r, r.agent.AwaitPolicies(1))
}

func (r *reader) enter(command shownCommand) {
	switch program, _, _ := strings.Cut(command.line, " "); {
	case command.line == "sudo systemctl restart nomad-autoscaler":
		r.restart()
	case program == "cd", program == "export":
		r.shell += command.line + "\n"
	case program != "gce-mig" && program != "nomad" && program != "make":
		r.Fatalf("this test does not run %q", command.line)
	case command.line == "gce-mig status", strings.HasPrefix(command.line, "gce-mig events"):
		// The reader looks again until the machines have come or gone.
		testbed.Await(r, command.line+" is as shown", func() error {
			err := r.run(command)
			if err != nil {
				time.Sleep(commandRest)
			}
			return err
		})
	default:
		require.NoError(r, r.run(command))
	}
}

func (r *reader) run(command shownCommand) error {
	cmd := exec.CommandContext(r.Context(), "bash", "-ec", r.shell+command.line)
	cmd.Dir = inRepository(r.T, ".")
	cmd.Env = append(r.agent.Environ(), "PATH="+os.Getenv("PATH"), "READER_HOME="+os.Getenv("HOME"), "READER_TOKEN="+r.AdminToken)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", command.line, err, output)
	}
	if err := command.agrees(string(output)); err != nil {
		return err
	}
	r.Logf("$ %s\n%s", command.line, output)
	return nil
}
