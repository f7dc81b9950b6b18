//go:build bench

package outages

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync"
)

// results has the score of each trial.
type results struct {
	mu     sync.Mutex
	scores map[string]score
}

func trialName(s scenario, c contender, seed uint64) string {
	return fmt.Sprint(s.name, "/", c.key, "/", seed)
}

func loadResults(file string) (*results, error) {
	r := &results{scores: map[string]score{}}
	text, err := os.ReadFile(file)
	if file == "" || errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	return r, json.Unmarshal(text, &r.scores)
}

func (r *results) save(file string) error {
	if file == "" {
		return nil
	}
	text, err := json.Marshal(r.scores)
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}

func (r *results) put(s scenario, c contender, seed uint64, result score) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scores[trialName(s, c, seed)] = result
}

// measure picks one figure of a score.
type measure func(score) float64

func unmet(s score) float64     { return s.Unmet }
func surplus(s score) float64   { return s.Surplus }
func writes(s score) float64    { return s.Writes }
func reads(s score) float64     { return s.Reads }
func undrained(s score) float64 { return s.Undrained }

// series adds up the scenarios seed by seed. It is nil if a trial is missing.
func (r *results) series(m measure, c contender, over ...scenario) series {
	sums := make(series, *seeds)
	for i := range sums {
		for _, s := range over {
			result, played := r.scores[trialName(s, c, *firstSeed+uint64(i))]
			if !played {
				return nil
			}
			sums[i] += m(result)
		}
	}
	return sums
}

// series has a figure for each seed.
type series []float64

func (s series) minus(other series) (differences series) {
	for i := range min(len(s), len(other)) {
		// Equal sums of sixtieths may differ in their last bits.
		differences = append(differences, math.Round((s[i]-other[i])*1e6)/1e6)
	}
	return differences
}

func (s series) negated() series { return make(series, len(s)).minus(s) }

func (s series) mean() (mean float64) {
	for _, x := range s {
		mean += x / float64(len(s))
	}
	return mean
}

// standardError is that of the mean. It is NaN for a single seed.
func (s series) standardError() float64 {
	mean, squares, n := s.mean(), 0.0, float64(len(s))
	for _, x := range s {
		squares += (x - mean) * (x - mean)
	}
	return math.Sqrt(squares / (n - 1) / n)
}

// significant reports whether the mean is above zero by more than two standard errors.
func (s series) significant() bool { return s.mean() > 2*s.standardError() }
