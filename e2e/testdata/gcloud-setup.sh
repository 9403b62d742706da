# The gcloud commands that the manifests of the one-time set-up in docs/recipes.md replace.
PRODUCTION=acme-production STAGING=acme-staging REGION=us-central1
REPOSITORY_ID=42
POOL=projects/$(gcloud projects describe "$PRODUCTION" --format 'value(projectNumber)')/locations/global/workloadIdentityPools/github

for PROJECT in "$PRODUCTION" "$STAGING"; do
  gcloud services enable --project "$PROJECT" container.googleapis.com compute.googleapis.com iam.googleapis.com \
    iamcredentials.googleapis.com sts.googleapis.com cloudresourcemanager.googleapis.com secretmanager.googleapis.com

  # The network, and Cloud NAT for the private nodes.
  gcloud compute networks create shop --project "$PROJECT" --subnet-mode custom
  gcloud compute networks subnets create nodes --project "$PROJECT" --network shop --region "$REGION" \
    --range 10.0.0.0/20 --secondary-range pods=10.4.0.0/14 --enable-private-ip-google-access
  gcloud compute routers create shop-nat --project "$PROJECT" --network shop --region "$REGION"
  gcloud compute routers nats create nat --project "$PROJECT" --router shop-nat --region "$REGION" \
    --auto-allocate-nat-external-ips --nat-all-subnet-ip-ranges

  # The node service account.
  NODES=gke-nodes@$PROJECT.iam.gserviceaccount.com
  gcloud iam service-accounts create gke-nodes --project "$PROJECT"
  for ROLE in container.defaultNodeServiceAccount artifactregistry.reader; do
    gcloud projects add-iam-policy-binding "$PROJECT" --member "serviceAccount:$NODES" --role "roles/$ROLE"
  done

  # The deploy service account. The last three roles are optional: they let gkeup check networks, IAM and image tags before it writes.
  DEPLOY=deploy@$PROJECT.iam.gserviceaccount.com
  gcloud iam service-accounts create deploy --project "$PROJECT"
  for ROLE in container.admin secretmanager.secretAccessor compute.networkViewer iam.securityReviewer artifactregistry.reader; do
    gcloud projects add-iam-policy-binding "$PROJECT" --member "serviceAccount:$DEPLOY" --role "roles/$ROLE"
  done
  gcloud iam service-accounts add-iam-policy-binding "$NODES" --project "$PROJECT" --member "serviceAccount:$DEPLOY" --role roles/iam.serviceAccountUser
done

# The attribute "tier" is the environment of a job on main.
TIER="assertion.ref == 'refs/heads/main' && has(assertion.environment) ? assertion.environment : 'other'"
gcloud iam workload-identity-pools create github --project "$PRODUCTION" --location global
gcloud iam workload-identity-pools providers create-oidc github --project "$PRODUCTION" --location global \
  --workload-identity-pool github --issuer-uri https://token.actions.githubusercontent.com \
  --attribute-mapping "google.subject=assertion.sub,attribute.repository_id=assertion.repository_id,attribute.tier=$TIER" \
  --attribute-condition "assertion.repository_id == '$REPOSITORY_ID'"
gcloud iam service-accounts add-iam-policy-binding "deploy@$PRODUCTION.iam.gserviceaccount.com" --project "$PRODUCTION" \
  --role roles/iam.workloadIdentityUser --member "principalSet://iam.googleapis.com/$POOL/attribute.tier/production"
gcloud iam service-accounts add-iam-policy-binding "deploy@$STAGING.iam.gserviceaccount.com" --project "$STAGING" \
  --role roles/iam.workloadIdentityUser --member "principalSet://iam.googleapis.com/$POOL/attribute.repository_id/$REPOSITORY_ID"
