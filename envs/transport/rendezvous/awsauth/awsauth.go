// Package awsauth signs requests with AWS Signature Version 4. Credentials come
// from variables or from a command, and never from a metadata service.
package awsauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/go-json-experiment/json"
)

// A Signer signs for one service in one region.
type Signer struct {
	region, service string
	command         string
}

// New returns a Signer. An empty region is taken from the usual variables. The
// command, if there is one, is a shell line that prints credentials in the
// format of AWS's credential_process; it runs for each signature, so they can expire.
func New(ctx context.Context, region, service, command string) (*Signer, error) {
	s := &Signer{cmp.Or(region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")), service, command}
	if s.region == "" {
		return nil, errors.New("no AWS region: give --aws-region, or set AWS_REGION")
	}
	_, err := s.credentials(ctx)
	return s, err
}

// Sign adds a signature to the header of a request that will have the given body.
func (s *Signer) Sign(request *http.Request, body []byte) error {
	credentials, err := s.credentials(request.Context())
	if err != nil {
		return err
	}
	signed := *request
	signed.ContentLength = 0 // which keeps that header out of the signature, as Codex does
	sum := sha256.Sum256(body)
	return v4.NewSigner().SignHTTP(request.Context(), credentials, &signed, hex.EncodeToString(sum[:]), s.service, s.region, time.Now())
}

func (s *Signer) credentials(ctx context.Context) (aws.Credentials, error) {
	if s.command != "" {
		return fromCommand(ctx, s.command)
	}
	credentials := aws.Credentials{
		AccessKeyID:     os.Getenv("AWS_ACCESS_KEY_ID"),
		SecretAccessKey: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken:    os.Getenv("AWS_SESSION_TOKEN"),
	}
	if !credentials.HasKeys() {
		return credentials, errors.New("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give --aws-credential-command")
	}
	return credentials, nil
}

func fromCommand(ctx context.Context, command string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		return aws.Credentials{}, fmt.Errorf("the credential command failed (%w): %.500s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	var printed struct {
		Version         int
		AccessKeyID     string `json:"AccessKeyId"`
		SecretAccessKey string
		SessionToken    string
	}
	err = json.Unmarshal(output, &printed)
	credentials := aws.Credentials{AccessKeyID: printed.AccessKeyID, SecretAccessKey: printed.SecretAccessKey, SessionToken: printed.SessionToken}
	if err != nil || printed.Version != 1 || !credentials.HasKeys() { // the output is secret, and so is an error that quotes it
		return credentials, errors.New(`the credential command must print JSON with "Version": 1, "AccessKeyId" and "SecretAccessKey"`)
	}
	return credentials, nil
}
