package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// A Store is a [store.Store] in one Kubernetes namespace. Any number of nodes and groups may share one.
type Store struct {
	client    *rest.RESTClient
	host      string
	namespace string
}

var _ store.Store = (*Store)(nil)

// List implements [store.Store].
func (s *Store) List(ctx context.Context, group string) ([]store.Record, error) {
	var leases coordinationv1.LeaseList
	if err := s.listRequest(group).Do(ctx).Into(&leases); err != nil {
		return nil, s.explain("list", err)
	}
	records := make([]store.Record, len(leases.Items))
	for i := range leases.Items {
		var err error
		if records[i], err = recordOf(group, &leases.Items[i]); err != nil {
			return nil, s.explain("list", fmt.Errorf("%s has the group's label, but %w", leases.Items[i].Name, err))
		}
	}
	return records, nil
}

// Swap implements [store.Store].
func (s *Store) Swap(ctx context.Context, group, key string, old int64, value []byte) (int64, error) {
	switch {
	case old < 0: // the server would reject it as malformed
		return 0, store.ErrConflict
	case value == nil:
		return 0, s.delete(ctx, leaseName(group, key), old)
	case old == 0:
		return s.create(ctx, newLease(group, key, old, value))
	default:
		return s.patch(ctx, newLease(group, key, old, value))
	}
}

func (s *Store) create(ctx context.Context, lease *coordinationv1.Lease) (int64, error) {
	version, err := writtenVersion(s.leases("POST").Body(lease).Do(ctx))
	if apierrors.IsAlreadyExists(err) {
		return 0, store.ErrConflict
	}
	return version, s.explain("create", err)
}

func (s *Store) patch(ctx context.Context, lease *coordinationv1.Lease) (int64, error) {
	body, err := json.Marshal(lease)
	if err != nil {
		return 0, s.explain("patch", err)
	}
	version, err := writtenVersion(s.patchRequest(lease.Name, body).Do(ctx))
	if isAbsent(err) || apierrors.IsConflict(err) {
		return 0, store.ErrConflict
	}
	return version, s.explain("patch", err)
}

// delete needs no special request for version zero. No object has that version, so it can only find out whether the
// Lease exists.
func (s *Store) delete(ctx context.Context, name string, old int64) error {
	err := s.deleteRequest(name, old).Do(ctx).Error()
	switch {
	case isAbsent(err) && old == 0:
		return nil
	case isAbsent(err) || apierrors.IsConflict(err):
		return store.ErrConflict
	}
	return s.explain("delete", err)
}

// leases begins a request that is sent only once. By default the client repeats one whose reply has a Retry-After
// header, and a write that had landed would then meet itself and be reported as a conflict.
func (s *Store) leases(method string) *rest.Request {
	return s.client.Verb(method).Namespace(s.namespace).Resource("leases").MaxRetries(0)
}

func (s *Store) listRequest(group string) *rest.Request {
	return s.leases("GET").Param("labelSelector", groupLabel+"="+labelValue(group))
}

func (s *Store) patchRequest(name string, body []byte) *rest.Request {
	return s.leases("PATCH").Name(name).SetHeader("Content-Type", string(types.MergePatchType)).Body(body)
}

func (s *Store) deleteRequest(name string, old int64) *rest.Request {
	return s.leases("DELETE").Name(name).Body(metav1.NewRVDeletionPrecondition(strconv.FormatInt(old, 10)))
}

func writtenVersion(result rest.Result) (int64, error) {
	var written coordinationv1.Lease
	if err := result.Into(&written); err != nil {
		return 0, err
	}
	return versionOf(&written)
}

// isAbsent reports whether the API server has said that a Lease does not exist. A proxy's 404 does not say that.
func isAbsent(err error) bool {
	var status *apierrors.StatusError
	return errors.As(err, &status) && apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "leases"
}

// explain says where a call failed and what it was. It returns nil for nil.
func (s *Store) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("kubernetes at %s: %s leases.coordination.k8s.io in namespace %q: %w", s.host, verb, s.namespace, err)
}
