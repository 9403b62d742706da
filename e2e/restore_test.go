package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/gkeup/gkeup/e2e/sandbox/controlplane"
)

func init() {
	registerExclusiveSandboxCommands(map[string]sandboxCommand{"restore-objects": newControlPlaneCommand(restoreObjects)})
}

// restoreObjects creates the objects of a file, with exactly the managedFields that the file has.
func restoreObjects(c *sandboxCall, plane *controlplane.ControlPlane) error {
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(c.ts.ReadFile(c.getArg(0)))); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := plane.Clients.Dynamic.Resource(resource).Namespace(object.GetNamespace())
		if _, err := client.Create(c.ctx, &object, metav1.CreateOptions{}); err != nil {
			return err
		}
		// The create request made this client the owner of every field.
		managedFields, err := json.Marshal(object.GetManagedFields())
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata": {"managedFields": %s}}`, managedFields)
		if _, err := client.Patch(c.ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
}
