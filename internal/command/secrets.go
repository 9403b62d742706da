package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gkeup/gkeup/internal/gke"
	"github.com/gkeup/gkeup/internal/manifest"
	"github.com/gkeup/gkeup/internal/manifest/transform"
	"github.com/gkeup/gkeup/internal/report"
	"github.com/gkeup/gkeup/internal/task"
)

// offlineSecretValue replaces a Secret Manager value in validate. It is a valid integer, quantity, name and base64 string.
const offlineSecretValue = "1000"

// resolveSecrets returns files with a secret variable for each entry of SecretReferences, and all errors.
// With files.Offline it sends no request.
func (s session) resolveSecrets(ctx context.Context, getGoogleClient func() (*gke.Client, error), files manifest.Options) (manifest.Options, error) {
	names := slices.Sorted(maps.Keys(s.SecretReferences))
	values, err := task.MapConcurrently(ctx, names, func(name string) (string, error) {
		if files.Offline {
			return offlineSecretValue, nil
		}
		google, err := getGoogleClient()
		if err != nil {
			return "", err
		}
		return s.readSecret(ctx, google, name)
	})
	vars := transform.Vars{}
	maps.Copy(vars, files.Vars)
	for index, name := range names {
		vars[name] = transform.Var{Value: values[index], Secret: true}
	}
	files.Vars = vars
	return files, err
}

// readSecret returns the value of the variable name from Secret Manager, and registers it for masking.
func (s session) readSecret(ctx context.Context, google *gke.Client, name string) (string, error) {
	payload, err := google.AccessSecret(ctx, name, s.SecretReferences[name])
	if err != nil {
		return "", err
	}
	value, subject := string(payload), fmt.Sprintf("the secret %s from %s", name, s.SecretReferences[name])
	if !utf8.ValidString(value) {
		return "", newInputError("store it in base64, and use it in the data of a Secret", "%s is not valid UTF-8", subject)
	}
	s.reporter.RegisterCredential(value)
	if _, rest, hasNewline := strings.Cut(value, "\n"); hasNewline && rest == "" {
		s.reporter.LogWarningf(report.Source{}, report.Ref{}, "%s ends with a newline, which is part of its value; to avoid that, add a version with printf instead of echo", subject)
	}
	return value, nil
}
