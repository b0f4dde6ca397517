// Medplum's FHIR R4 server, in memory. It validates whatever is written against R4's definitions.
import { createServer } from "node:http";
import { readJson } from "@medplum/definitions";

globalThis.WebSocket ??= class {}; // Medplum names it on loading, and Node has it only from version 22
const core = await import("@medplum/core");
const { FhirRouter, MemoryRepository } = await import("@medplum/fhir-router");

core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-types.json"));
core.indexStructureDefinitionBundle(readJson("fhir/r4/profiles-resources.json"));
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, repository] = [new FhirRouter(), new MemoryRepository()];

async function answer({ method, url, headers }, body) {
  if (url.startsWith("/fhir/metadata")) return [200, { resourceType: "CapabilityStatement", fhirVersion: "4.0.1" }];
  try {
    if (body) core.validateResource(body);
    const request = { method, url: url.replace(/^\/fhir\/?/, "/"), pathname: "", params: {}, query: {}, body, headers };
    const [outcome, resource] = await router.handleRequest({ ...request, config: { transactions: true } }, repository);
    return [core.getStatus(outcome), resource ?? outcome];
  } catch (error) {
    return [400, core.normalizeOperationOutcome(error)];
  }
}

createServer(async (request, response) => {
  const text = Buffer.concat(await request.toArray()).toString();
  const [status, resource] = await answer(request, text && JSON.parse(text));
  response.writeHead(status, { "Content-Type": "application/fhir+json" }).end(JSON.stringify(resource));
}).listen(Number(process.argv[2]), "127.0.0.1");
process.stdin.on("end", () => process.exit()).resume();
