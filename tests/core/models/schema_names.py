"""Which model stands for each definition in the schemas."""

from mcp_core import models

#: Parts of a form's JSON Schema, which stays plain JSON.
FORM_FIELDS = {
    "BooleanSchema",
    "EnumSchema",
    "LegacyTitledEnumSchema",
    "NumberSchema",
    "StringSchema",
    "TitledMultiSelectEnumSchema",
    "TitledSingleSelectEnumSchema",
    "UntitledMultiSelectEnumSchema",
    "UntitledSingleSelectEnumSchema",
}

#: Definitions that share a model, or whose name changed between revisions.
RENAMED = {
    "ElicitRequestFormParams": "ElicitRequestParams",
    "ElicitRequestURLParams": "ElicitRequestParams",
    "GetTaskPayloadResult": "Result",
    "NotificationParams": "Params",
    "RequestParams": "Params",
    "ResourceReference": "ResourceTemplateReference",
    "ResourceRequestParams": "ResourceParams",
    "ResourceUpdatedNotificationParams": "ResourceParams",
    "SubscribeRequestParams": "ResourceParams",
    "SubscriptionsAcknowledgedNotificationParams": "SubscriptionParams",
    "SubscriptionsListenRequestParams": "SubscriptionParams",
    "SubscriptionsListenResult": "Result",
    "UnsubscribeRequestParams": "ResourceParams",
}


def model_for(name, definition):
    """Raises `AttributeError` for a definition that has no model."""
    members = definition["properties"].keys()
    if "method" in members:
        if "jsonrpc" not in members:
            return models.InputRequest
        return models.JSONRPCRequest if "id" in members else models.JSONRPCNotification
    if "jsonrpc" in members:
        return models.JSONRPCErrorResponse if "error" in members else models.JSONRPCResultResponse
    if "code" in members:
        return models.Error
    return getattr(models, RENAMED.get(name, name))
