// Package explain says what a target would make of provider errors.
package explain

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cli/internal/plain"
	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/refusal"
)

// maxLineLength is many times an encoded authorization failure, the longest error known.
const maxLineLength = 64 << 10

// Table classifies an error from its text.
type Table func(code, message string) refusal.Explanation

// answer does not repeat the error, which may quote credentials.
type answer struct {
	Line     int           `json:"line"`
	Class    refusal.Class `json:"class"`
	Scope    string        `json:"scope"`
	Response string        `json:"response"`
}

// Run answers each line that is not blank, as soon as it has been read.
func Run(in io.Reader, out io.Writer, table Table, asJSON bool) error {
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLineLength+len("\r\n"))
	number := 1
	for ; lines.Scan(); number++ {
		line := strings.TrimSpace(lines.Text())
		if line == "" {
			continue
		}
		code, message, err := parse(line)
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		found := table(code, message)
		a := answer{number, found.Class, plain.Line(found.Scope), found.Class.Response()}
		if asJSON {
			err = json.NewEncoder(out).Encode(a)
		} else {
			_, err = fmt.Fprintf(out, "line %d: %s\n  scope:    %s\n  response: %s\n", a.Line, a.Class, a.Scope, a.Response)
		}
		if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d KiB", number, maxLineLength>>10)
	}
	return lines.Err()
}

// parse takes JSON of any other shape as text, in which the tables look for a code themselves.
func parse(line string) (code, message string, err error) {
	rest, braced := strings.CutPrefix(line, "{")
	if rest = strings.TrimSpace(rest); !braced || rest != "" && rest[0] != '"' {
		return "", line, nil
	}
	if !json.Valid([]byte(line)) {
		return "", "", errors.New(`not valid JSON; expected a whole {"code":"…","message":"…"} on one line, or plain text`)
	}
	// CreateFleet calls them ErrorCode and ErrorMessage.
	var fields struct{ Code, Message, ErrorCode, ErrorMessage string }
	err = json.Unmarshal([]byte(line), &fields)
	code, message = cmp.Or(fields.Code, fields.ErrorCode), cmp.Or(fields.Message, fields.ErrorMessage)
	if err != nil || code == "" && message == "" {
		return "", line, nil
	}
	return code, message, nil
}
