// Package explain says what a target would make of provider errors, in the
// forms in which people paste them.
package explain

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// maxMessageLength is many times an encoded authorization failure, the longest error known.
const maxMessageLength = 64 << 10

// Table classifies an error from its text.
type Table func(code, message string) refusal.Explanation

// pasted is one error of the input.
type pasted struct {
	line int
	// readings are what it may be taken to say, the most telling first: a
	// log's error field, say, and then its message.
	readings []reading
	// heading is set for what may only introduce the errors that follow.
	heading bool
}

type reading struct{ code, message string }

// answer does not repeat the error, which may quote credentials.
type answer struct {
	Line     int           `json:"line"`
	Class    refusal.Class `json:"class"`
	Scope    string        `json:"scope"`
	Response string        `json:"response"`
}

// Run answers each error as soon as it has been read, and gives their number.
func Run(in io.Reader, out io.Writer, table Table, asJSON bool) (int, error) {
	answered := 0
	for e, err := range errorsIn(in) {
		if err != nil {
			return answered, err
		}
		found := e.classify(table)
		if e.heading && found.Class == refusal.Unknown {
			continue
		}
		a := answer{e.line, found.Class, plain.Line(found.Scope), found.Class.Response()}
		if asJSON {
			err = json.NewEncoder(out).Encode(a)
		} else {
			_, err = fmt.Fprintf(out, "line %d: %s\n  scope:    %s\n  response: %s\n", a.Line, a.Class, a.Scope, a.Response)
		}
		if err != nil {
			return answered, err
		}
		answered++
	}
	return answered, nil
}

func (e pasted) classify(table Table) (found refusal.Explanation) {
	for _, r := range e.readings {
		if found = table(r.code, r.message[:min(len(r.message), maxMessageLength)]); found.Class != refusal.Unknown {
			break
		}
	}
	return found
}
