package nomadapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/nomad/api"
)

// Page is one reply to a request for a list.
type Page[T any] struct {
	Items []T
	Index uint64
	// NextToken is empty on the last page.
	NextToken string
}

// List reads a list with a client from New. Nomad's client would buffer the reply
// and go through it twice, which for megabytes takes longer than Nomad does.
// The names of T's fields must match Nomad's exactly.
func List[T any](ctx context.Context, client *api.Client, path string, query *api.QueryOptions) (page Page[T], err error) {
	var header http.Header
	body, err := client.Raw().Response(path, query.WithContext(context.WithValue(ctx, headerKey{}, &header)))
	if err != nil {
		return page, err
	}
	defer body.Close()
	if page.Index, err = strconv.ParseUint(header.Get("X-Nomad-Index"), 10, 64); err != nil {
		return page, errors.New("the reply has no X-Nomad-Index")
	}
	page.NextToken = header.Get("X-Nomad-NextToken")
	// One node's odd name must not hide all the others.
	if err := json.UnmarshalRead(body, &page.Items, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)); err != nil {
		return Page[T]{}, fmt.Errorf("decoding the reply: %w", err)
	}
	return page, nil
}

type headerKey struct{}

// headerKeeper hands List the headers, which Nomad's client does not give with a raw body.
type headerKeeper struct{ next http.RoundTripper }

func (t headerKeeper) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if header, ok := r.Context().Value(headerKey{}).(*http.Header); ok && err == nil {
		*header = response.Header
	}
	return response, err
}
