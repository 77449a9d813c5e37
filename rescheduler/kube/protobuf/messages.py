"""The numbers of the fields that we read, from `generated.proto` in k8s.io/api and apimachinery.

Each entry is `name=number`, with `:Message` where the value is one. No number is ever reused.

- `*` marks a pointer, which JSON shows even where it is zero.
- Number 0 is for a field that this message lacks, although a struct that it shares has it.
- A nameless message is inlined, as in JSON.
"""

_VOLUME_SOURCES = """
    hostPath:HostPath emptyDir gcePersistentDisk awsElasticBlockStore gitRepo secret nfs iscsi
    glusterfs
    persistentVolumeClaim:Claim rbd flexVolume:Driver cinder cephfs flocker downwardAPI fc azureFile
    configMap vsphereVolume quobyte azureDisk photonPersistentDisk portworxVolume scaleIO projected
    storageos csi:Driver ephemeral image
"""
# No field that we read has a higher number.
HIGHEST = 63


def _volume_source() -> str:
    """A type of volume that is newer than this table must not pass for none."""
    known = _VOLUME_SOURCES.split()
    sources = (each.partition(":") for each in known + ["unknown"] * (HIGHEST - len(known)))
    return " ".join(f"{name}={n}:{kind or 'Empty'}" for n, (name, _, kind) in enumerate(sources, 1))


_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_OBJECT = "metadata=1:ObjectMeta spec=2:{0}Spec status=3:{0}Status"

MESSAGES = {
    "Empty": "",
    "ListMeta": "resourceVersion=2 continue=3",
    "ObjectMeta": """name=1 namespace=3 uid=5 resourceVersion=6 generation=7
        creationTimestamp=8:Time deletionTimestamp=9:Time labels=11 annotations=12
        ownerReferences=13:OwnerReference""",
    "OwnerReference": "kind=1 name=3 uid=4 apiVersion=5 controller=6*",
    "LabelSelector": "matchLabels=1 matchExpressions=2:Requirement",
    "Requirement": "key=1 operator=2 values=3",
    # Pods
    "Pod": _OBJECT.format("Pod"),
    "PodSpec": """volumes=1:Volume containers=2:Container terminationGracePeriodSeconds=4*
        restartPolicy=3 nodeSelector=7 serviceAccountName=8 runtimeClassName=29
        nodeName=10 hostNetwork=11 affinity=18:Affinity schedulerName=19 initContainers=20:Container
        tolerations=22:Toleration priorityClassName=24 priority=25* readinessGates=28:Empty
        overhead=32:Quantity topologySpreadConstraints=33:Spread hostUsers=37*
        schedulingGates=38:Named resourceClaims=39:Named resources=40:Resources workloadRef=42:Empty
        schedulingGroup=43:Empty""",
    "Named": "name=1",
    "Volume": "name=1 =2:VolumeSource",
    "VolumeSource": _volume_source(),
    "HostPath": "path=1 type=2",
    "Claim": "claimName=1",
    "Driver": "driver=1",
    "Container": """name=1 ports=6:Port resources=8:Resources readinessProbe=11:Probe
        startupProbe=22:Probe restartPolicy=24 restartPolicyRules=25:RestartRule
        volumeMounts=9:VolumeMount""",
    "VolumeMount": "name=1 readOnly=2 mountPath=3",
    "Probe": "initialDelaySeconds=2 periodSeconds=4 failureThreshold=6",
    "Port": "hostPort=2 containerPort=3 protocol=4 hostIP=5",
    "Resources": "limits=1:Quantity requests=2:Quantity",
    "RestartRule": "action=1",
    "Toleration": "key=1 operator=2 value=3 effect=4 tolerationSeconds=5*",
    "Affinity": """nodeAffinity=1:NodeAffinity podAffinity=2:PodAffinity
        podAntiAffinity=3:PodAffinity""",
    "NodeAffinity": f"{_REQUIRED}=1:NodeSelector {_PREFERRED}=2:PreferredNodes",
    "NodeSelector": "nodeSelectorTerms=1:NodeTerm",
    "NodeTerm": "matchExpressions=1:Requirement matchFields=2:Requirement",
    "PreferredNodes": "weight=1 preference=2:NodeTerm",
    "PodAffinity": f"{_REQUIRED}=1:PodTerm {_PREFERRED}=2:WeightedPodTerm",
    "PodTerm": """labelSelector=1:LabelSelector namespaces=2 topologyKey=3
        namespaceSelector=4:LabelSelector matchLabelKeys=5 mismatchLabelKeys=6""",
    "WeightedPodTerm": "weight=1 podAffinityTerm=2:PodTerm",
    "Spread": """maxSkew=1 topologyKey=2 whenUnsatisfiable=3 labelSelector=4:LabelSelector
        minDomains=5* nodeAffinityPolicy=6 nodeTaintsPolicy=7 matchLabelKeys=8""",
    "PodStatus": """phase=1 conditions=2:Condition startTime=7:Time
        containerStatuses=8:ContainerStatus initContainerStatuses=10:ContainerStatus
        nominatedNodeName=11 resize=14 extendedResourceClaimStatus=18:Empty""",
    "Condition": "type=1 status=2 lastTransitionTime=4:Time reason=5",
    "ContainerStatus": """name=1 state=2:ContainerState restartCount=5
        allocatedResources=10:Quantity resources=11:Resources""",
    "ContainerState": "waiting=1:Waiting",
    "Waiting": "reason=1",
    # Nodes
    "Node": _OBJECT.format("Node"),
    "NodeSpec": "unschedulable=4 taints=5:Taint",
    "Taint": "key=1 value=2 effect=3 timeAdded=4:Time",
    "NodeStatus": """capacity=1:Quantity allocatable=2:Quantity conditions=4:Condition
        nodeInfo=7:NodeInfo""",
    "NodeInfo": "kubeletVersion=7",
    # Controllers
    "Template": "metadata=1:ObjectMeta spec=2:PodSpec",
    "Deployment": _OBJECT.format("Deployment"),
    "DeploymentSpec": """replicas=1* template=3:Template strategy=4:Strategy minReadySeconds=5
        paused=7""",
    "Strategy": "type=1 rollingUpdate=2:RollingUpdate",
    "RollingUpdate": "maxSurge=2:IntOrString",
    "DeploymentStatus": "observedGeneration=1 conditions=6:DeploymentCondition updateRevision=0",
    "DeploymentCondition": "type=1 status=2 reason=4 lastTransitionTime=7:Time",
    "ReplicaSet": _OBJECT.format("ReplicaSet"),
    "ReplicaSetSpec": "replicas=1* template=3:Template minReadySeconds=4 strategy=0 paused=0",
    "ReplicaSetStatus": "observedGeneration=3 conditions=6:ReplicaSetCondition updateRevision=0",
    "ReplicaSetCondition": "type=1 status=2 lastTransitionTime=3:Time reason=4",
}
