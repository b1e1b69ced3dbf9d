package docs_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/oriel-rma/oriel/internal/config"
)

// manifests is the objects of the Kubernetes recipe.
func manifests(t *testing.T) []string {
	page, err := os.ReadFile("running.md")
	require.NoError(t, err)
	recipe := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)
	require.NotNil(t, recipe)
	return strings.Split(string(recipe[1]), "---\n")
}

// validate checks an object against the API's schema for its version and kind.
func validate(t *testing.T, manifest string) error {
	var object map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &object))
	group := map[any]string{"v1": "core.v1", "batch/v1": "batch.v1"}[object["apiVersion"]]
	schema, err := jsonschema.Compile(fmt.Sprintf("testdata/kubernetes.json#/definitions/io.k8s.api.%s.%s", group, object["kind"]))
	require.NoError(t, err)
	return schema.Validate(object)
}

func TestKubernetesRecipeFitsTheSchema(t *testing.T) {
	objects := manifests(t)
	require.Len(t, objects, 3)
	for _, manifest := range objects {
		require.NoError(t, validate(t, manifest))
	}
	job := objects[2]
	require.Error(t, validate(t, strings.Replace(job, "subdomain", "subDomain", 1)), "an unknown field")
	require.Error(t, validate(t, strings.Replace(job, `"4"`, "4", 1)), "a number in place of a string")
}

// object has the fields of the three kinds that tie them to each other.
type object struct {
	Metadata   struct{ Name string }
	StringData map[string]string `yaml:"stringData"`
	Spec       struct {
		Selector                 map[string]string
		ClusterIP                string `yaml:"clusterIP"`
		PublishNotReady          bool   `yaml:"publishNotReadyAddresses"`
		CompletionMode           string `yaml:"completionMode"`
		Completions, Parallelism int
		Template                 struct {
			Spec struct {
				Subdomain  string
				Containers []struct{ Env []variable }
			}
		}
	}
}

type variable struct {
	Name, Value string
	From        struct {
		Field struct {
			Path string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
		Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

func TestKubernetesRecipeMakesARendezvous(t *testing.T) {
	var secret, service, job object
	for i, o := range []*object{&secret, &service, &job} {
		require.NoError(t, yaml.Unmarshal([]byte(manifests(t)[i]), o))
	}
	pod := job.Spec.Template.Spec
	var env []string // of the last pod
	for _, v := range pod.Containers[0].Env {
		switch {
		case v.From.Secret.Name == secret.Metadata.Name:
			v.Value = secret.StringData[v.From.Secret.Key]
		case v.From.Field.Path == "metadata.annotations['batch.kubernetes.io/job-completion-index']":
			v.Value = fmt.Sprint(job.Spec.Completions - 1)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	cfg, err := config.LoadFrom(env)
	require.NoError(t, err)
	assert.Empty(t, config.Unknown(env))
	assert.Equal(t, []int{cfg.Size - 1, cfg.Size, cfg.Size}, []int{cfg.Rank, job.Spec.Completions, job.Spec.Parallelism})
	assert.NotEmpty(t, cfg.Token)
	assert.GreaterOrEqual(t, cfg.StartTimeout, 10*time.Minute, "a node may have to pull the image")

	// These give the first pod the name in ORIEL_ADDR.
	assert.Regexp(t, "^"+job.Metadata.Name+`-0\.`+service.Metadata.Name+":", cfg.Addr)
	assert.Equal(t, "Indexed", job.Spec.CompletionMode)
	assert.Equal(t, service.Metadata.Name, pod.Subdomain)
	assert.Equal(t, map[string]string{"job-name": job.Metadata.Name}, service.Spec.Selector)
	assert.Equal(t, "None", service.Spec.ClusterIP)
	assert.True(t, service.Spec.PublishNotReady)
}
