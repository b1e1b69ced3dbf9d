# Makes kubernetes.json from api/openapi-spec/swagger.json of Kubernetes v1.34.1 (Apache License 2.0):
#
#   jq -c -f kubernetes.jq swagger.json >kubernetes.json
#
# It keeps the definitions that a Job, a Secret and a Service need, without their
# descriptions, and refuses unknown fields as the API server's strict validation does.
.definitions as $all
| def reachable: ([., ($all[.[]] | .. | .["$ref"]? | strings | ltrimstr("#/definitions/"))] | flatten | unique) as $more
    | if $more == . then . else $more | reachable end;
  def strict: {type, format, required, "$ref", items, properties, additionalProperties}
    | with_entries(select(.value != null))
    | if .format == "int-or-string" then .type = ["integer", "string"] else . end
    | if .items then .items |= strict else . end
    | if .additionalProperties then .additionalProperties |= strict else . end
    | if .properties then .properties |= map_values(strict) | .additionalProperties = false else . end
    | del(.format);
  ["io.k8s.api.batch.v1.Job", "io.k8s.api.core.v1.Secret", "io.k8s.api.core.v1.Service"]
| {"$schema": "http://json-schema.org/draft-04/schema#", definitions: (reachable | map({key: ., value: ($all[.] | strict)}) | from_entries)}
