package storage

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gkeup/gkeup/internal/kube"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// Clusters store these names. An incompatible change needs a new chartStateType and a migration.
const (
	chartStateLabel          = "gkeup/chart-state"
	chartNamespaceAnnotation = "gkeup/chart-namespace"
	chartNameAnnotation      = "gkeup/chart-name"
	chartStateType           = "gkeup/chart-state.v1"
	chartStateKey            = "state.json"
)

// MaxChartStateBytes is the most that a Secret can hold.
const MaxChartStateBytes = 1 << 20

// ChartState is the stored form of one chart's generated values and install state. It is zero if there is none.
type ChartState struct {
	// Secret is in the chart's namespace. Misplaced is in the release namespace, where format 2 has it. Either may be nil.
	Secret, Misplaced *kube.Live
	Content           []byte
}

// ListChartStateQueries returns the lists in which FindChartState looks for the state of chart.
func (k Key) ListChartStateQueries(chart report.Ref) (queries []kube.Query) {
	for _, namespace := range []string{k.Namespace, chart.Namespace} {
		queries = append(queries, kube.Query{Resource: kube.Secrets, Namespace: namespace, Labels: chartStateLabel + "=" + k.getStorageLabelValue(namespace)})
	}
	return queries
}

// FindChartState returns the state of chart from the responses that list returns.
func (k Key) FindChartState(chart report.Ref, list func(kube.Query) kube.ListResult) (state ChartState, _ error) {
	for _, query := range k.ListChartStateQueries(chart) {
		secrets := list(query)
		if secrets.Err != nil {
			return ChartState{}, fmt.Errorf("cannot read the generated values of %s: %w", chart, secrets.Err)
		}
		for _, object := range secrets.Objects {
			if object.GetName() != k.getChartStateName(query.Namespace, chart) {
				continue
			}
			secret := kube.Secrets.NewLive(object)
			if actual := kube.GetField[string](object.Object, "type"); actual != chartStateType {
				return ChartState{}, secret.NewFailure(report.Rejected, "unsupported chart state: type is %q, expected %q; upgrade gkeup", actual, chartStateType)
			}
			encoded, _ := kube.GetMap(object.Object, "data")[chartStateKey].(string)
			state.Content, _ = base64.StdEncoding.DecodeString(encoded) // the server has validated the encoding
			if query.Namespace == chart.Namespace {
				state.Secret = secret
			} else {
				state.Misplaced = secret
			}
		}
	}
	return state, nil
}

// NewChartState returns the Secret that stores content as the state of chart.
func (k Key) NewChartState(chart report.Ref, content []byte) *unstructured.Unstructured {
	secret := kube.Secrets.NewObject(chart.Namespace, k.getChartStateName(chart.Namespace, chart))
	secret.SetLabels(map[string]string{chartStateLabel: k.getStorageLabelValue(chart.Namespace)})
	secret.SetAnnotations(map[string]string{chartNamespaceAnnotation: chart.Namespace, chartNameAnnotation: chart.Name})
	secret.Object["type"] = chartStateType
	secret.Object["data"] = map[string]any{chartStateKey: base64.StdEncoding.EncodeToString(content)}
	return secret
}

// getChartStateName returns the name of the state's Secret in namespace. Releases of two namespaces can have the same name.
func (k Key) getChartStateName(namespace string, chart report.Ref) string {
	identity := chart.Namespace + "/" + chart.Name
	if namespace != k.Namespace {
		identity = k.Namespace + "/" + identity
	}
	return fmt.Sprintf("%s.chart.%.8x", k.GetObjectName(), sha256.Sum256([]byte(identity)))
}

// WriteChartStates applies secrets, which NewChartState has returned, and then deletes obsolete.
func (s *Store) WriteChartStates(ctx context.Context, secrets []*unstructured.Unstructured, obsolete []*kube.Live) error {
	err := task.ForEach(ctx, secrets, func(secret *unstructured.Unstructured) error {
		if _, err := s.client.ApplyObject(ctx, kube.Secrets, secret, kube.WriteOptions{}); err != nil {
			operation := "cannot store the generated values of Chart/" + kube.GetAnnotation(secret, chartNameAnnotation)
			return kube.Object{Unstructured: secret}.WrapRequestError(operation, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.Chunks().deleteSecrets(ctx, obsolete)
}
