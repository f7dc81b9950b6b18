//go:build integration && linux

package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// pagePart is a fenced block with its language, or a comment that says what
// happens around the reader.
var pagePart = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$|^<!-- Meanwhile: (.*?) -->$")

// splitFile reads a block whose first line is a comment with the file's name.
func splitFile(t *testing.T, block string) (name, content string) {
	t.Helper()
	first, content, _ := strings.Cut(block, "\n")
	name, named := strings.CutPrefix(first, "# ")
	require.True(t, named, "this block does not name its file:\n%s", block)
	return name, content
}

// sidesOf gives the text that a diff finds, and the text that it leaves.
func sidesOf(diff string) (before, after string) {
	for line := range strings.Lines(diff) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	return before, after
}

type shownCommand struct{ line, output string }

func commandsOf(session string) (commands []shownCommand) {
	for _, text := range strings.Split("\n"+session, "\n$ ")[1:] {
		line, output, _ := strings.Cut(text, "\n")
		commands = append(commands, shownCommand{line, output})
	}
	return commands
}

var (
	tableRow = regexp.MustCompile(`(?m)^ *(?:batch|batch \(dry run\)|spot|standard)  .*$`)
	keyWords = regexp.MustCompile(`\b\d+ errors, \d+ warnings\b|\b[A-Z]+(?:_[A-Z]+)+\b|\brequest \d+ from \w+`)
	stateAge = regexp.MustCompile(`(?m) for \d\w+$`)
)

// agrees compares what matters: the rows of the groups and pools, the cloud's
// codes, a dry run's plan, and the findings of validate. Times, paths and
// wording may differ, and a row may gain columns.
func (c shownCommand) agrees(output string) error {
	for _, row := range tableRow.FindAllString(stateAge.ReplaceAllString(c.output, ""), -1) {
		if !slices.ContainsFunc(tableRow.FindAllString(output, -1), func(actual string) bool { return hasInOrder(actual, row) }) {
			return fmt.Errorf("the row %q is not in:\n%s", row, output)
		}
	}
	for _, words := range keyWords.FindAllString(c.output, -1) {
		if !slices.Contains(keyWords.FindAllString(output, -1), words) {
			return fmt.Errorf("%q is not in:\n%s", words, output)
		}
	}
	return nil
}

func hasInOrder(line, words string) bool {
	missing := strings.Fields(words)
	for _, word := range strings.Fields(line) {
		if len(missing) > 0 && word == missing[0] {
			missing = missing[1:]
		}
	}
	return len(missing) == 0
}
