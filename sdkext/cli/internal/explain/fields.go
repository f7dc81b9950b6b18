package explain

import (
	"slices"
	"strings"
)

// The names that the clouds' tools and the common loggers give to the parts of an error, the most telling first.
var (
	codeKeys    = []string{"errorcode", "eventsubtype", "reason", "code", "__type"}
	messageKeys = []string{"errormessage", "statusmessage", "eventdescription", "message", "@message", "msg", "textpayload", "log"}
	causeKeys   = []string{"error", "errors", "err", "error.message", "error_description", "exception", "cause"}
	// asideKeys hold codes and messages that are no errors of their own.
	asideKeys = []string{"details", "errordetails", "warning", "warnings"}
)

// search finds the errors in a document.
type search struct {
	// passedOver is set once it has met a record of something that went well.
	passedOver bool
}

// errorsOf also reports whether the document has a shape that it knows.
func errorsOf(root *node) (found []pasted, understood bool) {
	if root == nil {
		return nil, false
	}
	var s search
	isList := !root.isObject && root.text == ""
	found = s.within(root, isList)
	return found, len(found) > 0 || s.passedOver || isList && len(root.children) == 0
}

// within takes bare strings for errors only where the document says that they are.
func (s *search) within(n *node, listsErrors bool) []pasted {
	if n.isObject {
		return s.withinObject(n)
	}
	if listsErrors && n.text != "" {
		return []pasted{{line: n.line, readings: readingsOf(n.text)}}
	}
	var found []pasted
	for _, item := range n.children {
		found = append(found, s.within(item, listsErrors)...)
	}
	return found
}

// withinObject prefers the errors inside an object to its own, which sums them up.
func (s *search) withinObject(n *node) []pasted {
	if n.wentWell() {
		s.passedOver = true
		return nil
	}
	var found []pasted
	for _, child := range n.children {
		if !slices.Contains(asideKeys, child.key) && len(child.children) > 0 {
			found = append(found, s.within(child, slices.Contains(causeKeys, child.key))...)
		}
	}
	own := n.readings()
	if len(found) == 0 && len(own) > 0 {
		return []pasted{{line: n.line, readings: own}}
	}
	for i := range found {
		// Two are enough, and keep a deep document from costing its depth for each error.
		if len(found[i].readings) <= 2 {
			found[i].readings = append(found[i].readings, own...)
		}
	}
	return found
}

// wentWell knows an Auto Scaling activity that did not fail, and a fleet's record of an ordinary change.
func (n *node) wentWell() bool {
	if status := n.field("statuscode"); status != "" && !isNumber(status) && n.field("activityid", "description", "statusmessage") != "" {
		return status != "Failed" && status != "Cancelled"
	}
	return strings.HasSuffix(strings.ToLower(n.field("eventtype")), "change")
}

func (n *node) readings() []reading {
	var causes []string
	for _, key := range causeKeys {
		causes = append(causes, n.field(key))
	}
	// A reason is a code for Google, and a sentence in the agent's log.
	code := n.field(codeKeys...)
	if strings.Contains(code, " ") {
		causes, code = append(causes, code), ""
	}

	var readings []reading
	if cause := strings.TrimSpace(strings.Join(causes, " ")); cause != "" {
		readings = append(readings, reading{code, cause})
	}
	// A number alone may be anything, such as the state of an instance.
	if message := n.field(messageKeys...); message != "" || code != "" && !isNumber(code) {
		readings = append(readings, reading{code, message})
	}
	return readings
}

// field gives the text of the first of the keys that has any.
func (n *node) field(keys ...string) string {
	for _, key := range keys {
		for _, child := range n.children {
			if child.key == key && child.text != "" {
				return child.text
			}
		}
	}
	return ""
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }
