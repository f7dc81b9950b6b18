// Command mutate shows that the simulation's checks can fail. It takes out one
// safeguard at a time, in an overlay that leaves the files as they are, and
// expects the simulation to say what went wrong. "make mutate" runs it from the
// repository's root.
package main

import (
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

var failedSeed = regexp.MustCompile(`SEED=(\d+)`)

func main() {
	runs := flag.String("runs", "20000", "how many seeds a mutant may survive")
	flag.Parse()
	log.SetFlags(0)
	survivors := 0
	for _, m := range mutants {
		seed, err := m.catch(*runs)
		if err != nil {
			survivors++
			fmt.Printf("NOT CAUGHT          %s: %v\n", m.name, err)
			continue
		}
		fmt.Printf("caught at seed %-5s%s\n", seed, m.name)
	}
	if survivors > 0 {
		log.Fatalf("mutate: %d of %d were not caught", survivors, len(mutants))
	}
}

// catch gives the first seed that fails, if it fails for the expected reason.
func (m mutant) catch(runs string) (seed string, err error) {
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	source, err := m.apply(".")
	if err != nil {
		return "", err
	}
	mutated, overlay := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {m.file: mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}

	output, err := exec.Command("go", "test", "./plugins/internal/tests/simulation", "-overlay", overlay,
		"-run", "^TestSimulation$", "-failfast", "-timeout", "0", "-runs", runs).CombinedOutput()
	if err == nil {
		return "", fmt.Errorf("%s runs passed", runs)
	}
	match := failedSeed.FindSubmatch(output)
	if match == nil || !strings.Contains(string(output), m.verdict) {
		return "", fmt.Errorf("the simulation did not say %q:\n%.1000s", m.verdict, output)
	}
	return string(match[1]), nil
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
