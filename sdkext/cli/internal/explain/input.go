package explain

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSize bounds a line, and a document of many lines.
const maxSize = 8 << 20

var (
	color = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// causeField is where a line of a log keeps the error. Its other fields, such as a policy's keys, would mislead.
	causeField = regexp.MustCompile(`\b(?:error|err|reason|cause)(?:=|": ?)("(?:[^"\\]|\\.)*")`)
	// heading ends in a colon, heads or rules a table, or is the fence of a block of code.
	heading = regexp.MustCompile("^(?:.*:|[A-Z_]+(?:\\s+[A-Z_]+){2,}|[-+|= ]+|```\\w*)$")
	// trailer is the second line of an error from the first AWS SDK for Go.
	trailer = regexp.MustCompile(`^status code: \d+, request id:`)
)

// lines reads no further than it is asked to, since a person may still be typing.
type lines struct {
	scanner *bufio.Scanner
	// number is that of the line last given.
	number int
	// returned were read and given back.
	returned []string
	// plainUntil is the first line that has not yet failed as YAML.
	plainUntil int
}

func (l *lines) next() (line string, ok bool) {
	switch {
	case len(l.returned) > 0:
		line, l.returned = l.returned[0], l.returned[1:]
	case l.scanner.Scan():
		line = color.ReplaceAllString(l.scanner.Text(), "")
	default:
		return "", false
	}
	l.number++
	return line, true
}

func (l *lines) giveBack(read ...string) {
	l.number -= len(read)
	l.returned = append(read, l.returned...)
}

// errorsIn gives the errors of the input, and stops after the first fault in it.
func errorsIn(in io.Reader) iter.Seq2[pasted, error] {
	return func(yield func(pasted, error) bool) {
		l := &lines{scanner: bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))}
		l.scanner.Buffer(nil, maxSize)
		for line, ok := l.next(); ok; line, ok = l.next() {
			found, err := l.errorsFrom(line)
			if err != nil {
				yield(pasted{}, err)
				return
			}
			for _, e := range found {
				if !yield(e, nil) {
					return
				}
			}
		}
		if err := l.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(pasted{}, fmt.Errorf("line %d is longer than the limit of %d MiB", l.number+1, maxSize>>20))
		} else if err != nil {
			yield(pasted{}, err)
		}
	}
}

// errorsFrom gives the errors of the line, or of the document that starts on it.
func (l *lines) errorsFrom(line string) ([]pasted, error) {
	number, text := l.number, strings.TrimSpace(line)
	switch {
	case text == "" || trailer.MatchString(text):
		return nil, nil
	case startsJSON.MatchString(text):
		root, err := l.readJSON(text)
		if err != nil {
			return nil, err
		}
		// In one line of an unknown shape, the tables look for a code themselves.
		if found, understood := errorsOf(root); understood || l.number > number {
			return found, nil
		}
	case number >= l.plainUntil && startsYAML.MatchString(line):
		if found, understood := l.readYAML(line); understood {
			return found, nil
		}
	}
	return []pasted{{line: number, readings: readingsOf(text), heading: heading.MatchString(text)}}, nil
}

func readingsOf(text string) []reading {
	var readings []reading
	if field := causeField.FindStringSubmatch(text); field != nil {
		if cause, err := strconv.Unquote(field[1]); err == nil {
			readings = append(readings, reading{message: cause})
		}
	}
	return append(readings, reading{message: text})
}
