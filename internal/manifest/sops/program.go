package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// programTimeout bounds one run of sops, which retries an unreachable key service for a long time.
const programTimeout = 2 * time.Minute

// File is an encrypted file.
type File struct {
	Content []byte
	// Name has the extension from which sops infers the format.
	Name string
	// HasGoogleKey is true if one of the file's keys is in Cloud KMS.
	HasGoogleKey bool
}

// DecryptFunc returns the plain text of file, in the same format.
type DecryptFunc func(file File) ([]byte, error)

// NewDecryptFunc returns a DecryptFunc that runs the sops program with the variables in environ. Plain text passes only
// through a pipe. getGoogleToken is called only for a file with a Cloud KMS key, and can be nil.
func NewDecryptFunc(ctx context.Context, environ []string, getGoogleToken func(context.Context) (string, error)) DecryptFunc {
	return func(file File) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, programTimeout)
		defer cancel()
		command := exec.CommandContext(ctx, "sops", "decrypt", "--filename-override="+file.Name)
		command.Stdin, command.Env, command.WaitDelay = bytes.NewReader(file.Content), environ, time.Second
		var tokenErr error // reported only if no other key decrypts the file
		if file.HasGoogleKey && getGoogleToken != nil && command.Err == nil {
			var token string
			if token, tokenErr = getGoogleToken(ctx); tokenErr == nil {
				// sops prefers GOOGLE_CREDENTIALS to the token.
				command.Env = slices.Concat(command.Environ(), []string{"GOOGLE_CREDENTIALS=", "GOOGLE_OAUTH_ACCESS_TOKEN=" + token})
			}
		}
		plainText, err := command.Output()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
			err = errors.New(strings.Join(strings.Fields(strings.ReplaceAll(string(exitErr.Stderr), " | ", " ")), " "))
			if tokenErr != nil {
				err = fmt.Errorf("%w; no Google access token: %w", err, tokenErr)
			}
		}
		return plainText, err
	}
}
