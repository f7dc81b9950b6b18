package fakeaws

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/cloudtest"
)

// awsQuery is a view of the form fields under one prefix.
type awsQuery struct {
	values url.Values
	// paths holds every key, and every part of one that ends before a dot.
	paths  map[string]bool
	prefix string
}

func newAWSQuery(values url.Values) awsQuery {
	paths := make(map[string]bool, len(values))
	for key := range values {
		for end := len(key); end > 0 && !paths[key[:end]]; end = strings.LastIndexByte(key[:end], '.') {
			paths[key[:end]] = true
		}
	}
	return awsQuery{values: values, paths: paths}
}

func (q awsQuery) has(name string) bool   { return q.paths[q.prefix+name] }
func (q awsQuery) get(name string) string { return q.values.Get(q.prefix + name) }

func (q awsQuery) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(q.get(name)); err == nil {
		return n
	}
	return otherwise
}

func (q awsQuery) under(name string) awsQuery {
	q.prefix += name + "."
	return q
}

func (q awsQuery) itemNames(name string) (names []string) {
	for i := 1; ; i++ {
		item := name + "." + strconv.Itoa(i)
		if !q.has(item) {
			return names
		}
		names = append(names, item)
	}
}

func (q awsQuery) objects(name string) []awsQuery { return awsMap(q.itemNames(name), q.under) }
func (q awsQuery) list(name string) []string      { return awsMap(q.itemNames(name), q.get) }

func awsMap[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, f := range from {
		to[i] = convert(f)
	}
	return to
}

// awsFilter passes what has any of its values, which may hold wildcards.
type awsFilter struct {
	name     string
	exact    map[string]bool
	patterns []string
}

func newAWSFilter(name string, values []string) awsFilter {
	f := awsFilter{name: name, exact: map[string]bool{}}
	for _, v := range values {
		if strings.ContainsAny(v, "*?") {
			f.patterns = append(f.patterns, v)
		} else {
			f.exact[v] = true
		}
	}
	return f
}

func (f awsFilter) passes(value string) bool {
	return f.exact[value] || slices.ContainsFunc(f.patterns, func(p string) bool { return awsGlob(p, value) })
}

// awsGlob hides slashes, which are special to path.Match but not to AWS.
func awsGlob(pattern, s string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(s, "/", "\x00"))
	return ok
}

// awsFields reads the fields by which one kind of resource can be filtered.
type awsFields[T any] struct {
	named map[string]func(T) string
	// tags is nil if the resource has none.
	tags func(T) map[string]string
}

// matcher returns the test for passing every filter.
func (fields awsFields[T]) matcher(filters []awsFilter) (func(T) bool, *awsError) {
	var tests []func(T) bool
	for _, f := range filters {
		key, isTag := strings.CutPrefix(f.name, "tag:")
		switch field := fields.named[f.name]; {
		case field != nil:
			tests = append(tests, func(v T) bool { return f.passes(field(v)) })
		case fields.tags != nil && isTag:
			tests = append(tests, func(v T) bool {
				value, ok := fields.tags(v)[key]
				return ok && f.passes(value)
			})
		case fields.tags != nil && f.name == "tag-key":
			tests = append(tests, func(v T) bool {
				return slices.ContainsFunc(slices.Collect(maps.Keys(fields.tags(v))), f.passes)
			})
		default:
			return nil, awsErrorf("InvalidParameterValue", "The filter '%s' is invalid", f.name)
		}
	}
	return func(v T) bool {
		return !slices.ContainsFunc(tests, func(passes func(T) bool) bool { return !passes(v) })
	}, nil
}

// awsCall is one request, in its region.
type awsCall struct {
	awsQuery
	*awsRegion
	service  cloudtest.Service
	action   string
	resource string
	caller   roleSession
}

func (c *awsCall) filters() []awsFilter {
	list, values := "Filter", "Value"
	if c.service == ServiceAutoScaling {
		list, values = "Filters.member", "Values.member"
	}
	return awsMap(c.objects(list), func(q awsQuery) awsFilter { return newAWSFilter(q.get("Name"), q.list(values)) })
}

// paging returns the position that the call's token stands for, 0 at first, and
// the size of the page.
func (c *awsCall) paging(usual, most int) (position, size int, _ *awsError) {
	sizeKey, invalid := "MaxResults", "InvalidParameterValue"
	if c.service == ServiceAutoScaling {
		sizeKey, invalid = "MaxRecords", "ValidationError"
	}
	size = c.number(sizeKey, usual)
	if c.has(sizeKey) && (size < 1 || size > most) {
		return 0, 0, awsErrorf(invalid, "Value (%d) for parameter %s is invalid. Expecting a value from 1 to %d.", size, sizeKey, most)
	}
	if token := c.get("NextToken"); token != "" {
		var err error
		if position, err = strconv.Atoi(strings.TrimPrefix(token, "page")); err != nil || position < 0 {
			return 0, 0, awsErrorf("InvalidNextToken", "The token '%s' is invalid.", token)
		}
	}
	return position, min(size, cmp.Or(c.behavior.PageSize, size)), nil
}

func awsPageToken(position int) string { return "page" + strconv.Itoa(position) }

// awsPage filters a short list and cuts one page from it.
func awsPage[T any](c *awsCall, all []T, fields awsFields[T], usual, most int) (page []T, next string, _ *awsError) {
	matches, err := fields.matcher(c.filters())
	if err != nil {
		return nil, "", err
	}
	start, size, err := c.paging(usual, most)
	if err != nil {
		return nil, "", err
	}
	for i := start; i < len(all); i++ {
		if !matches(all[i]) {
			continue
		}
		if len(page) == size {
			return page, awsPageToken(i), nil
		}
		page = append(page, all[i])
	}
	return page, "", nil
}

type awsError struct {
	status        int
	code, message string
}

func awsErrorf(code, format string, args ...any) *awsError {
	return &awsError{http.StatusBadRequest, code, fmt.Sprintf(format, args...)}
}

const awsRequestID = "00000000-0000-4000-8000-000000000000"

func (e *awsError) response(service cloudtest.Service) cloudtest.Response {
	if service == ServiceEC2 {
		return awsXML(e.status, "Response", struct {
			Code      string `xml:"Errors>Error>Code"`
			Message   string `xml:"Errors>Error>Message"`
			RequestID string
		}{e.code, e.message, awsRequestID})
	}
	blame := "Sender"
	if e.status >= http.StatusInternalServerError {
		blame = "Receiver"
	}
	if service == ServiceSQS {
		return e.sqsResponse(blame)
	}
	return awsXML(e.status, "ErrorResponse", struct {
		Type      string `xml:"Error>Type"`
		Code      string `xml:"Error>Code"`
		Message   string `xml:"Error>Message"`
		RequestID string `xml:"RequestId"`
	}{blame, e.code, e.message, awsRequestID})
}

// awsResult is the extra element that services other than EC2 put round a result.
type awsResult struct {
	action string
	value  any
}

func (r awsResult) MarshalXML(e *xml.Encoder, start xml.StartElement) error {
	if err := e.EncodeToken(start); err != nil {
		return err
	}
	if err := e.EncodeElement(r.value, xml.StartElement{Name: xml.Name{Local: r.action + "Result"}}); err != nil {
		return err
	}
	return e.EncodeToken(start.End())
}

func awsXML(status int, root string, v any) cloudtest.Response {
	var body strings.Builder
	body.WriteString(xml.Header)
	if err := xml.NewEncoder(&body).EncodeElement(v, xml.StartElement{Name: xml.Name{Local: root}}); err != nil {
		return cloudtest.TextResponse(http.StatusInternalServerError, "cloudtest: encoding the reply: %v", err)
	}
	resp := cloudtest.RawResponse(status, "text/xml;charset=UTF-8", []byte(body.String()))
	resp.Header.Set("X-Amzn-Requestid", awsRequestID)
	return resp
}

func awsTime(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

type awsTag struct {
	Key   string `xml:"key"`
	Value string `xml:"value"`
}

func sortedAWSTags(tags map[string]string) []awsTag {
	return awsMap(slices.Sorted(maps.Keys(tags)), func(k string) awsTag { return awsTag{k, tags[k]} })
}

const awsMaxTags = 50

// problem says why AWS would refuse the tag, if it would.
func (t awsTag) problem() string {
	switch {
	case t.Key == "" || len([]rune(t.Key)) > 128:
		return "Tag keys must have from 1 to 128 characters"
	case len([]rune(t.Value)) > 256:
		return "Tag values must have length less than or equal to 256"
	case strings.HasPrefix(t.Key, "aws:"):
		return "Tag keys starting with 'aws:' are reserved for internal use"
	}
	return ""
}
