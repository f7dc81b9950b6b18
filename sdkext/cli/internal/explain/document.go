package explain

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// node is a value of JSON or YAML that knows its line.
type node struct {
	line int
	// key is the node's name in its object, in lower case.
	key string
	// text is that of a string or a number.
	text     string
	isObject bool
	children []*node
}

var (
	startsJSON = regexp.MustCompile(`^(\{\s*("|$)|\[\s*([{"\]]|$))`)
	// startsYAML is how gcloud begins an error or an operation, and aws a list.
	startsYAML    = regexp.MustCompile(`^(---|[A-Za-z]+:|(clientOperationId|endTime): .*)\s*$`)
	continuesYAML = regexp.MustCompile(`^(\s+\S|- |[A-Za-z]+:( |$))`)
)

// feed hands a decoder one line at a time, so that it takes none after its value.
type feed struct {
	lines   *lines
	pending bytes.Buffer
	size    int
}

func (f *feed) Read(p []byte) (int, error) {
	if f.pending.Len() == 0 {
		line, ok := f.lines.next()
		if !ok {
			return 0, io.EOF
		}
		if f.size += len(line) + 1; f.size > maxSize {
			return 0, fmt.Errorf("larger than the limit of %d MiB", maxSize>>20)
		}
		f.pending.WriteString(line + "\n")
	}
	return f.pending.Read(p)
}

// readJSON gives nil for a line that only starts like JSON, as does a log line that was cut short.
func (l *lines) readJSON(first string) (*node, error) {
	start, raw := l.number, json.RawMessage(first)
	if !json.Valid(raw) {
		if !strings.ContainsAny(first[len(first)-1:], "{[,") {
			return nil, nil
		}
		l.giveBack(first)
		if err := json.NewDecoder(&feed{lines: l}).Decode(&raw); err != nil {
			return nil, brokenJSON(start, l.number, err)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	return (&tokens{Decoder: decoder, source: raw, line: start}).value(), nil
}

// brokenJSON leaves out the decoder's words, which quote the input.
func brokenJSON(start, end int, err error) error {
	if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
		return fmt.Errorf("line %d: the JSON that starts here is not valid at line %d", start, end)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("line %d: the JSON that starts here is cut short", start)
	}
	return fmt.Errorf("line %d: the JSON that starts here is %w", start, err)
}

// tokens walks JSON that is known to be valid.
type tokens struct {
	*json.Decoder
	source  []byte
	line    int
	counted int64
}

func (t *tokens) next() json.Token {
	token, _ := t.Token()
	t.line += bytes.Count(t.source[t.counted:t.InputOffset()], []byte("\n"))
	t.counted = t.InputOffset()
	return token
}

func (t *tokens) value() *node {
	token := t.next()
	n := &node{line: t.line, isObject: token == json.Delim('{')}
	switch token := token.(type) {
	case string:
		n.text = token
	case json.Number:
		n.text = token.String()
	case json.Delim:
		for t.More() {
			var key string
			if n.isObject {
				key, _ = t.next().(string)
			}
			n.add(key, t.value())
		}
		t.next()
	}
	return n
}

func (n *node) add(key string, child *node) {
	child.key = strings.ToLower(key)
	n.children = append(n.children, child)
}

// readYAML gives the further lines back unless they turn out to be a cloud's reply.
func (l *lines) readYAML(first string) (found []pasted, understood bool) {
	start, read := l.number, []string{first}
	for size := 0; size < maxSize; {
		line, ok := l.next()
		if !ok {
			break
		}
		if !continuesYAML.MatchString(line) {
			l.giveBack(line)
			break
		}
		read, size = append(read, line), size+len(line)
	}
	var document yaml.Node
	if yaml.Unmarshal([]byte(strings.Join(read, "\n")), &document) == nil && len(document.Content) > 0 {
		found, understood = errorsOf(fromYAML(document.Content[0], start-1))
	}
	if !understood {
		l.giveBack(read[1:]...)
		l.plainUntil = start + len(read)
	}
	return found, understood
}

func fromYAML(y *yaml.Node, offset int) *node {
	n := &node{line: y.Line + offset, isObject: y.Kind == yaml.MappingNode}
	if y.Kind == yaml.ScalarNode && y.Tag != "!!null" {
		n.text = y.Value
	}
	for i, child := range y.Content {
		if !n.isObject {
			n.add("", fromYAML(child, offset))
		} else if i%2 == 1 {
			n.add(y.Content[i-1].Value, fromYAML(child, offset))
		}
	}
	return n
}
