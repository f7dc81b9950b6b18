// Command mutate shows that the simulation's checks can fail. It takes out one
// safeguard at a time, in an overlay that leaves the files as they are, and
// expects the seeds that "make test" plays to name the harm. "make mutate" runs
// it from the repository's root.
//
// Arguments after the flags go to the simulation:
//
//	go run ./scripts/mutate -only lease -all -- -runs 1000
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	only = flag.String("only", "", "try only the mutants whose name matches this expression")
	all  = flag.Bool("all", false, "list every seed that catches a mutant, and not only the first")

	seedStarts = regexp.MustCompile(`^=== RUN +TestSimulation/(\d+)$`)
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	chosen, err := regexp.Compile(*only)
	if err != nil {
		log.Fatalf("mutate: -only: %v", err)
	}
	survivors := 0
	for _, m := range mutants {
		if !chosen.MatchString(m.name) {
			continue
		}
		if seeds, err := m.catch(); err != nil {
			survivors++
			fmt.Printf("%s: NOT CAUGHT: %v\n", m.name, err)
		} else {
			fmt.Printf("%s: caught by seed %s\n", m.name, strings.Join(seeds, ", "))
		}
	}
	if survivors > 0 {
		log.Fatalf("mutate: %d were not caught", survivors)
	}
}

// catch gives the seeds that fail for the expected reason.
func (m mutant) catch() (seeds []string, err error) {
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary, err := m.build(dir)
	if err != nil {
		return nil, err
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	simulation := exec.CommandContext(ctx, binary, append([]string{"-test.run", "^TestSimulation$", "-test.v"}, flag.Args()...)...)
	simulation.Env, simulation.Stderr = append(os.Environ(), "TMPDIR="+dir), os.Stderr
	output, err := simulation.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := simulation.Start(); err != nil {
		return nil, err
	}
	seeds = m.verdicts(bufio.NewScanner(output))
	stop()
	if err := simulation.Wait(); len(seeds) == 0 {
		return nil, errors.Join(fmt.Errorf("no seed said %q", m.verdict), ignoreCancel(err))
	}
	return seeds, nil
}

func ignoreCancel(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// verdicts reads the output of a verbose test, in which a run's first message is the rule that it broke.
func (m mutant) verdicts(lines *bufio.Scanner) (seeds []string) {
	lines.Buffer(nil, 1<<20)
	seed := ""
	for (*all || len(seeds) == 0) && lines.Scan() {
		if match := seedStarts.FindStringSubmatch(lines.Text()); match != nil {
			seed = match[1]
			continue
		}
		if seed != "" && strings.Contains(lines.Text(), m.verdict) {
			seeds = append(seeds, seed)
		}
		seed = ""
	}
	return seeds
}

// build compiles the simulation with the mutation.
func (m mutant) build(dir string) (binary string, err error) {
	source, err := m.apply(".")
	if err != nil {
		return "", err
	}
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	binary = filepath.Join(dir, "simulation.exe")
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, "./plugins/internal/tests/simulation")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w:\n%s", err, output)
	}
	return binary, nil
}

func (m mutant) apply(root string) (string, error) {
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.from); n != 1 {
		return "", fmt.Errorf("%s holds %q %d times, not once", m.file, m.from, n)
	}
	return strings.Replace(string(source), m.from, m.to, 1), nil
}
