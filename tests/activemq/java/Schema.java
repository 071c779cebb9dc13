import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.zip.ZipFile;
import javax.xml.parsers.DocumentBuilderFactory;
import org.w3c.dom.Element;
import org.w3c.dom.Node;

/** The broker's own list of what can be configured. */
final class Schema {
    private Schema() {}

    /** The elements of activemq.xsd, from the folder that holds activemq-spring's jar. */
    static List<String> elements(String folder) throws Exception {
        File[] jars = new File(folder).listFiles((parent, name) -> name.startsWith("activemq-spring"));
        try (ZipFile jar = new ZipFile(jars[0])) {
            Element schema = DocumentBuilderFactory.newInstance().newDocumentBuilder()
                    .parse(jar.getInputStream(jar.getEntry("activemq.xsd"))).getDocumentElement();
            List<String> names = new ArrayList<>();
            for (Node child = schema.getFirstChild(); child != null; child = child.getNextSibling()) {
                if (child.getNodeName().equals("xs:element")) {
                    names.add(((Element) child).getAttribute("name"));
                }
            }
            return names;
        }
    }
}
