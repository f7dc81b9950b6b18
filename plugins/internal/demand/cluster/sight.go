package cluster

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadautoscalercapacity/nomad-autoscaler-capacity/sdkext/nomadapi"
)

const (
	checkTokenEvery = time.Minute
	// perNamespace keeps the checks of many namespaces to a trickle of calls.
	perNamespace = 10 * time.Second
)

// sight is what the token may read. Nomad leaves the rest out with no error.
type sight struct {
	next time.Time
	// lacks is why some work may be hidden, or nil.
	lacks error
}

// check reports whether the token may now see what it could not.
func (s *sight) check(ctx context.Context, client *api.Client) (widened bool) {
	var namespaces atomic.Int64
	_, err := nomadapi.CheckSight(ctx, client, func(namespace string) error {
		namespaces.Add(1)
		query := options(ctx)
		query.Namespace, query.PerPage = namespace, 1
		_, err := client.Raw().Query(jobsPath, new([]struct{}), query)
		if forbidden(err) {
			return fmt.Errorf("the Nomad token lacks list-jobs in namespace %q, so work could wait unseen", namespace)
		}
		return err
	})
	widened = s.lacks != nil && (err == nil || err.Error() != s.lacks.Error())
	s.lacks, s.next = err, time.Now().Add(checkTokenEvery+time.Duration(namespaces.Load())*perNamespace)
	return widened
}

func forbidden(err error) bool { return nomadapi.StatusCode(err) == http.StatusForbidden }
