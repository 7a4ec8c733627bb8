package kubernetes

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/godmutex/go-dmutex/dmutex/store"
)

// This file says how a record is laid out in a Lease. Every later release must read this layout.
const (
	groupLabel = "dmutex/group"
	hashPrefix = "sha256-" // of a label's value that is not the group's name itself

	groupAnnotation    = "dmutex/group"    // percent-encoded; only for people, as the label may be a hash
	keyAnnotation      = "dmutex/key"      // percent-encoded
	valueAnnotation    = "dmutex/value"    // in base64
	replacesAnnotation = "dmutex/replaces" // the version before, which makes every write a change

	// An object's annotations may have 256 KiB in all, so the rest of a longer value goes into spec.holderIdentity,
	// which has no limit of its own. Values do not start there because kubectl prints that field, and
	// kube-state-metrics makes a label of it.
	maxValueAnnotationBytes = 240 << 10
)

// labelValue returns the label that marks a group's Leases. No two groups have the same.
func labelValue(group string) string {
	if len(validation.IsValidLabelValue(group)) == 0 && !strings.HasPrefix(group, hashPrefix) {
		return group
	}
	return hashPrefix + hash(group)
}

// leaseName is unambiguous because a label's value has no slash.
func leaseName(group, key string) string { return "dmutex-" + hash(labelValue(group)+"/"+key) }

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:20])
}

// newLease returns the object that replaces version old of a record. It sets every field that any value uses, so as a
// merge patch it leaves nothing of the earlier value.
func newLease(group, key string, old int64, value []byte) *coordinationv1.Lease {
	encoded := base64.StdEncoding.EncodeToString(value)
	cut := min(len(encoded), maxValueAnnotationBytes)
	overflow := encoded[cut:]
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:   leaseName(group, key),
			Labels: map[string]string{groupLabel: labelValue(group)},
			Annotations: map[string]string{
				groupAnnotation:    url.PathEscape(group),
				keyAnnotation:      url.PathEscape(key),
				valueAnnotation:    encoded[:cut],
				replacesAnnotation: strconv.FormatInt(old, 10),
			},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &overflow},
	}
	if old != 0 {
		lease.ResourceVersion = strconv.FormatInt(old, 10)
	}
	return lease
}

func recordOf(group string, lease *coordinationv1.Lease) (store.Record, error) {
	key, err := url.PathUnescape(lease.Annotations[keyAnnotation])
	if err != nil || lease.Name != leaseName(group, key) {
		return store.Record{}, errors.New("dmutex did not write it: delete it, or remove the label")
	}
	encoded := lease.Annotations[valueAnnotation]
	if overflow := lease.Spec.HolderIdentity; overflow != nil {
		encoded += *overflow
	}
	value, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return store.Record{}, fmt.Errorf("its value has been edited: %w", err)
	}
	version, err := versionOf(lease)
	return store.Record{Key: key, Version: version, Value: value}, err
}

func versionOf(lease *coordinationv1.Lease) (int64, error) {
	version, err := strconv.ParseInt(lease.ResourceVersion, 10, 64)
	if err != nil || version <= 0 {
		return 0, fmt.Errorf("the resourceVersion %q is not a positive 64-bit number", lease.ResourceVersion)
	}
	return version, nil
}
